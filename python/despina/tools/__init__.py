"""Host-side helpers, under the names that Triton gives them."""
