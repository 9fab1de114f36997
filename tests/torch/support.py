"""Runs a function in PyTorch and as an imported program, and compares the two."""

import numpy as np
import torch
from torch.utils import _pytree as pytree

import semprog as sp
from semprog.frontends.torch.tensors import array_of


class Function(torch.nn.Module):
    """A module that calls a function, and has the keywords as attributes."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, attribute in attributes.items():
            setattr(self, name, attribute)

    def forward(self, *args):
        return self.function(*args)


def arrays(tree):
    return pytree.tree_map_only(torch.Tensor, lambda x: array_of(x, "a tensor"), tree)


def leaves(tree):
    return [np.asarray(x) for x in pytree.tree_leaves(arrays(tree)) if x is not None]


def assert_close(actual, expected, tolerance=1e-5):
    for have, want in zip(leaves(actual), leaves(expected), strict=True):
        assert (have.dtype, have.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(have, want)
        else:
            wide = [x.astype(np.complex128 if x.dtype.kind == "c" else float) for x in (have, want)]
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance)


def assert_agrees(program, module, *args, tolerance=1e-5, **kwargs):
    """On both backends."""
    with torch.no_grad():
        expected = module(*args, **kwargs)
    args, kwargs = arrays((args, kwargs))
    for actual in (sp.evaluate(program, *args, **kwargs), sp.lower(program)(*args, **kwargs)):
        if isinstance(expected, dict):
            actual = {name: actual[name] for name in expected}
        assert_close(actual, expected, tolerance)
