"""The ways in which an elementwise op is applied to a user's operands."""

from collections.abc import Sequence

from semprog.ir.constraints import Constraints
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy._promotion import asvalue, broadcast_all, promote
from semprog.numpy._recording import emit
from semprog.types.dtypes import Kind, f32, i32


def apply(op: Op, *operands: Operand) -> Value:
    """`op` on the operands, promoted and broadcast."""
    return emit(op, *broadcast_all(promote(*operands)))


def apply_inexact(op: Op, *operands: Operand) -> Value:
    """`op` on the operands as floats or complex numbers."""
    return emit(op, *broadcast_all(promote(*operands, to_inexact=True)))


def checked(kinds: Sequence[Kind], *operands: Operand, to_inexact: bool = False) -> list[Value]:
    """The operands, promoted to a dtype that must be of one of these kinds, and broadcast."""
    values = promote(*operands, to_inexact=to_inexact)
    Constraints().kind(None, values[0].dtype, kinds)
    return broadcast_all(values)


def numbers(*operands: Operand) -> list[Value]:
    """The operands, promoted and broadcast, with bools counted as integers."""
    return broadcast_all(
        [asvalue(x, i32) if x.dtype.kind == "bool" else x for x in promote(*operands)]
    )


def widened(x: Value) -> Value:
    """A float in at least 32 bits, so that a formula of several steps is rounded once."""
    return asvalue(x, f32) if x.dtype.itemsize < 4 else x
