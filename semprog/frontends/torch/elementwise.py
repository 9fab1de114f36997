"""Elementwise ops. Operands are converted to the dtype that PyTorch's promotion gave the result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import semprog.numpy as snp
from semprog.frontends.torch.node import TorchNode
from semprog.frontends.torch.table import translates
from semprog.ir import Value

_PROMOTING: dict[str, Callable[..., Value]] = {
    "add": lambda x, y, alpha=1: x + (y if alpha == 1 else y * alpha),
    "exp": snp.exp,
    "mul": snp.multiply,
    "tanh": snp.tanh,
}


def _promoted(function: Callable[..., Value], node: TorchNode, *args: Any, **options: Any) -> Value:
    return function(*(snp.asarray(x, node.dtype) for x in args), **options)


for _name, _function in _PROMOTING.items():
    translates(_name)(partial(_promoted, _function))
