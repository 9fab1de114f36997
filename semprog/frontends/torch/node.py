"""What a translation sees of the node that it translates."""

from __future__ import annotations

from typing import Any, NoReturn

from semprog.errors import FrontendError
from semprog.ir import Builder
from semprog.types import DType


class TorchNode:
    def __init__(self, builder: Builder, node: Any, dtypes: tuple[DType, ...]) -> None:
        self.builder, self.name, self.result_dtypes = builder, str(node.target), dtypes

    @property
    def dtype(self) -> DType:
        """That of the first result, which PyTorch's promotion has decided."""
        return self.result_dtypes[0]

    def refuse(self, reason: str) -> NoReturn:
        raise FrontendError.Untranslatable(self.name, reason)
