"""Imports what `torch.export` gives.

`exporting` has PyTorch decompose each op that `table` lacks. `importer` makes the inputs and the
outputs, and `graph` walks the nodes between them, holding each translation to the types that
PyTorch inferred. `sizes` gives PyTorch's symbols a meaning. The rest are the `families` of ops.
"""
