"""PyTorch's dtypes and tensors as semprog's."""

from __future__ import annotations

from typing import Any

import torch

from semprog.errors import FrontendError
from semprog.ir.arrays import Array
from semprog.types import DType
from semprog.types.dtypes import BY_STORAGE, bf16

_DTYPES = {f"torch.{storage.name}": dtype for storage, dtype in BY_STORAGE.items()}
_NUMBERS = {torch.SymBool: False, torch.SymInt: 0, torch.SymFloat: 0.0}
_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}

SYMBOLIC = tuple(_NUMBERS)
NUMBER = (*SYMBOLIC, *_NUMBER_DTYPES)


def as_dtype(dtype: torch.dtype) -> DType:
    if str(dtype) not in _DTYPES:
        raise FrontendError.Untranslatable(f"a tensor of {dtype}", "no dtype matches it")
    return _DTYPES[str(dtype)]


def plain(example: Any) -> Any:
    """A Python number of the kind of a symbolic one, and anything else as it is."""
    return _NUMBERS.get(type(example), example)


def dtype_of(example: Any) -> DType:
    """That of a dense tensor, or the one that holds a Python number."""
    if isinstance(example, NUMBER):
        return as_dtype(_NUMBER_DTYPES[type(plain(example))])
    if example.layout != torch.strided or example.is_nested:
        raise FrontendError.Untranslatable(f"a tensor of {example.layout}", "it is not dense")
    return as_dtype(example.dtype)


def array_of(tensor: torch.Tensor, name: str) -> Array:
    """A view of a tensor's memory, if that is the host's."""
    dtype = dtype_of(tensor)
    try:
        held = tensor.detach().cpu().resolve_conj().resolve_neg()
        array: Array = (held.view(torch.int16) if dtype == bf16 else held).numpy()
    except (RuntimeError, TypeError) as error:  # A meta tensor, a fake one, or a subclass.
        raise FrontendError.Untranslatable(repr(name), "its elements cannot be read") from error
    return array.view(dtype.storage)
