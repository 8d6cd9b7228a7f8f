"""Compares the graph compiler with eager PyTorch, on random graphs and on PyTorch's own samples."""
