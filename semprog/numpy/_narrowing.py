"""Warns where `int`, `float` or `complex`, which mean 32 bits, take bits from a value."""

from collections.abc import Iterable

from semprog import ops, remarks
from semprog.ir.table import Table
from semprog.types.dtypes import PYTHON_DEFAULTS, WIDE

_WIDE_NAMES = {int: "snp.int64", float: "snp.float64", complex: "snp.complex128"}


def python_dtype(arguments: Iterable[object]) -> type | None:
    """The Python type of numbers that a call is given as a dtype, if any."""
    for argument in arguments:
        if type(argument) is type and argument in _WIDE_NAMES:
            return argument
    return None


def warn_if_narrowed(table: Table, first_row: int, asked: type) -> None:
    """Warns if the operations from this row on convert a 64-bit value to what `asked` means."""
    target = PYTHON_DEFAULTS[asked]
    for node, operands in zip(table.nodes[first_row:], table.operands[first_row:], strict=True):
        if node.op == ops.Convert(target) and (source := table.types[operands[0]].dtype) in WIDE:
            fix = f"write {_WIDE_NAMES[asked]} to keep 64 bits, or sp.{target} to narrow"
            remarks.emit(
                remarks.RemarkKind.ANALYSIS,
                remarks.Reason.NARROWED,
                category="numpy",
                message=f"the dtype {asked.__name__} is {target}, which narrows {source}; {fix}",
                level=remarks.Level.WARNING,
            )
            return
