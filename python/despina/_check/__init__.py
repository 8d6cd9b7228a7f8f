"""The workings of `despina check`, which judges a solution against a PyTorch reference.

`judge` gathers a report: a plain dictionary, which is the JSON that docs/check.md describes.
`hints`, `changes`, `text` and `picture` read only that, and need no PyTorch.
"""
