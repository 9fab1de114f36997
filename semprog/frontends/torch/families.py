"""Fills the table with every family of ops, and then with a user's own."""

from __future__ import annotations

import re
from typing import Any

from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.frontends.torch import (  # noqa: F401
    control,
    convolution,
    creation,
    elementwise,
    indexing,
    layers,
    linalg,
    pooling,
    reduction,
    shape,
    signal,
    sorting,
)
from semprog.frontends.torch.table import TRANSLATIONS, Translation, translation_for

__all__ = ["register", "translation_for"]


def register(op: Any, translation: Translation) -> None:
    """Does the work of `sp.register_torch_op`."""
    given = getattr(op, "_opoverload", op)  # What `torch.library.custom_op` gives holds one.
    is_named = isinstance(given, str) or type(given).__module__ == "torch._ops"
    if not is_named or not re.fullmatch(r"\w+(\.\w+){1,2}", name := str(given).replace("::", ".")):
        expected = "an op of torch.ops, or a name such as 'aten.add.Tensor'"
        raise ArgumentError.WrongType("op", expected, describe(op))
    for overload in [known for known in TRANSLATIONS if known.startswith(f"{name}.")]:
        del TRANSLATIONS[overload]
    TRANSLATIONS[name] = translation
