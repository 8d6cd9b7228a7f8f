"""The one back end, under the name that Triton gives it."""
