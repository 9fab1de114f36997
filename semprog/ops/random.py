"""The op that random numbers are made of. It is a pure function of a key and a counter."""

from semprog.ir.constraints import Constraints
from semprog.ops._elementwise import Elementwise
from semprog.types import DType
from semprog.types.dtypes import u32

__all__ = ["Threefry2x32"]


class Threefry2x32(Elementwise):
    """Two words of random bits, from two words of a key and two of a counter."""

    arity, result_count = 4, 2

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        c.dtype("C1", "operand 0", dtype, u32)
