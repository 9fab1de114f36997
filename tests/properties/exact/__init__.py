"""A search for XLA's miscompilations, with random programs that have one right answer.

| Module | Job |
|---|---|
| `draft` | a program being drawn: its operands, and the bounds that keep floats exact |
| `steps` | the ops and idioms that a program is a chain of |
| `search` | runs programs in batches, and narrows a failure to a few ops |
"""
