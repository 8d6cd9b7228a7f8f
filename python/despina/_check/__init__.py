"""The workings of `despina check`, which judges a solution against a PyTorch reference.

`judge` gathers a report: a plain dictionary, which is the JSON that docs/check.md describes. It holds
the `reference`, and reaches the `solution` only through `process`, so nothing that the solution
patches, sets or finds can change the expected values or their comparison.
`hints`, `changes`, `text` and `picture` read only the report, and need no PyTorch.
"""
