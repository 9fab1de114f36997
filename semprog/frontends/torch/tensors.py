"""PyTorch's dtypes, sizes and tensors as semprog's."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from semprog.errors import FrontendError
from semprog.types import DType, TensorType
from semprog.types.dtypes import BY_STORAGE, bf16

_DTYPES = {f"torch.{storage.name}": dtype for storage, dtype in BY_STORAGE.items()}


def dtype_of(dtype: torch.dtype) -> DType:
    if str(dtype) not in _DTYPES:
        raise FrontendError.Untranslatable(f"a tensor of {dtype}", "no dtype matches it")
    return _DTYPES[str(dtype)]


def type_of(tensor: torch.Tensor) -> TensorType:
    return TensorType(dtype_of(tensor.dtype), [x if isinstance(x, int) else str(x) for x in tensor.shape])


def array_of(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    """A view of a tensor's memory."""
    plain = tensor.detach().cpu()
    is_bf16 = dtype_of(plain.dtype) == bf16
    return plain.view(torch.int16).numpy().view(bf16.storage) if is_bf16 else plain.numpy()
