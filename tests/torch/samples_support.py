"""Imports samples of the ops in PyTorch's own test database, and holds them to PyTorch."""

import random
import warnings
from functools import partial

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import semprog as sp
from tests.torch.support import Function, arrays, assert_close, leaves

OPS = {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}
TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 4e-3, torch.float64: 1e-7}

UNSET = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
"""Their elements are whatever was in memory."""


def _outer(u, s, vh):
    rank = s.shape[-1]
    return u[..., :rank] * s[..., None, :] @ vh[..., :rank, :]


def _adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def _by_size(values):
    return np.sort(abs(values), -1), values.sum(-1)


DETERMINED = {
    "linalg.eig": lambda w, v: (*_by_size(w), v * w[..., None, :] @ np.linalg.inv(v)),
    "linalg.eigh": lambda w, v: (w, _outer(v, w, _adjoint(v))),
    "linalg.eigvals": _by_size,
    "linalg.svd": lambda u, s, vh: (s, _outer(u, s, vh)),
    "svd": lambda u, s, v: (s, _outer(u, s, _adjoint(v))),
}
"""What does not depend on the signs or the order that a factorization is free to choose."""


def chosen(name, count, seed, dtype=torch.float32):
    """Some samples of an op, each as a function and its tensors."""
    torch.manual_seed(seed)
    samples = list(OPS[name].sample_inputs("cpu", dtype, set_seed=False))
    picked = random.Random(f"{name} {seed}").sample(samples, min(count, len(samples)))
    return [_as_function(OPS[name], sample) for sample in picked]


def _as_function(op, sample):
    parts, spec = pytree.tree_flatten((sample.input, sample.args, sample.kwargs), _is_size)
    is_tensor = [isinstance(part, torch.Tensor) for part in parts]

    def function(*tensors):
        given = map(torch.clone, tensors) if "_norm" in op.name else iter(tensors)  # They write.
        filled = [next(given) if own else part for part, own in zip(parts, is_tensor, strict=True)]
        first, args, kwargs = pytree.tree_unflatten(filled, spec)
        return op.op(first, *args, **kwargs)

    return function, [part for part in parts if isinstance(part, torch.Tensor)]


def _is_size(part):
    return isinstance(part, torch.Size)


def check(name, samples, *, on_jax=False, tolerance=2e-4):
    """Raises a typed error if semprog refuses a sample. One program holds all, to save time."""
    functions, tensors = [function for function, _ in samples], [xs for _, xs in samples]
    module = Function(lambda *xs: [f(*own) for f, own in zip(functions, xs, strict=True)])
    with warnings.catch_warnings(action="ignore"):
        program = sp.from_torch(module, tensors)
        given = pytree.tree_map(np.copy, arrays(tensors))
        expected = module(*tensors)
    run = sp.lower(program) if on_jax else partial(sp.evaluate, program)
    for have, want in zip(run(*given), expected, strict=True):
        have, want = leaves(have), leaves(want)
        assert [(x.dtype, x.shape) for x in have] == [(x.dtype, x.shape) for x in want]
        if name in DETERMINED:
            have, want = DETERMINED[name](*have), DETERMINED[name](*want)
        if name not in UNSET:
            assert_close(have, want, tolerance)
