"""The remarks that say how a program is lowered."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from semprog._progress import progress
from semprog.backends.jax.tracer import lowers_itself
from semprog.ir import ExtensionOp, Program
from semprog.ir.internal import block_of
from semprog.remarks import Level, Reason, RemarkKind, emit, enabled
from semprog.remarks.engine import listening
from semprog.repeats.partition import repeated_share

PATIENCE = 2
"""The seconds after which a compilation shows itself on a terminal."""
_LONG = 200


def _remark(program: Program, kind: RemarkKind, reason: Reason, message: str, **rest: Any) -> None:
    emit(kind, reason, category="lower", function=program.name, message=message, **rest)


def compiled(program: Program, sizes: Mapping[str, int], *, again: bool) -> None:
    reason = Reason.RECOMPILED if again else Reason.COMPILED
    message = "compiled again for new sizes" if again else "compiled"
    _remark(program, RemarkKind.ANALYSIS, reason, message, args=sizes)


def compiling(program: Program, regions: bool) -> AbstractContextManager[object]:
    """What surrounds a first call. It says if regions would have saved most of a long wait."""
    is_long = sum(len(block.nodes) for block in block_of(program).all_blocks()) >= _LONG
    wanted = is_long and not regions and listening() and enabled(RemarkKind.MISSED, "lower")
    if wanted and (share := repeated_share(program)) >= 0.5:
        message = f"{share:.0%} of it repeats; with regions=True, that would be compiled once"
        _remark(program, RemarkKind.MISSED, Reason.REPEATS_COMPILED, message)
    return progress(f"compiling {program.name}", after=PATIENCE)


def needs_options(program: str, symptom: str) -> None:
    message = (
        f"this JAX may miscompile {program} inside your own transformation: {symptom}. Upgrade JAX,"
        " or wrap it in jax.jit(..., compiler_options=fn.compiler_options) and filter this warning"
    )
    reason, level = Reason.NEEDS_COMPILER_OPTIONS, Level.WARNING
    emit(
        RemarkKind.MISSED, reason, category="lower", function=program, message=message, level=level
    )


def not_donated(program: Program, input: str, why: str) -> None:
    message = f"the buffer of {input!r} is not reused: {why}"
    _remark(program, RemarkKind.MISSED, Reason.NOT_DONATED, message, level=Level.WARNING)


def shardings_dropped(program: Program) -> None:
    message = "the shardings that it asks for on other devices are left out"
    _remark(program, RemarkKind.MISSED, Reason.DROPPED, message)


def host_ops(program: Program) -> None:
    for block, index, node in block_of(program).all_operations() if listening() else ():
        if isinstance(node.op, ExtensionOp) and not lowers_itself(node):
            why = "has effects" if node.effects else "has no lower or decompose rule"
            message = f"{node.op.name} runs on the host, since it {why}"
            operation = block.operation(index)
            _remark(program, RemarkKind.MISSED, Reason.RUN_ON_HOST, message, operation=operation)
