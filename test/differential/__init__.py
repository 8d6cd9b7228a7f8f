"""Random kernels, compared with an evaluation of the same text in NumPy. See docs/testing.md."""
