"""Imports what `torch.export` gives: Core ATen ops, after PyTorch's own decompositions."""
