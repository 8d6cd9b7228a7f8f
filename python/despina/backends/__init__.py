"""Target descriptions, under the names that Triton gives them."""
