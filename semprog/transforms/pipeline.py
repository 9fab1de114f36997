"""The standard passes, in their standard order."""

from semprog.errors.argument import checked_call
from semprog.ir import Program, Value
from semprog.ir.calls import alone
from semprog.ir.program import as_program
from semprog.remarks import Reason
from semprog.transforms.context import Context, Ledger
from semprog.transforms.folding import fold
from semprog.transforms.identities import simplify, take_branch
from semprog.transforms.passes import Pass
from semprog.transforms.redundancy import cse, dce
from semprog.transforms.transaction import run_transform

_EXPOSING = (Reason.FOLDED, Reason.SIMPLIFIED, Reason.MERGED)
"""The decisions after which a further round may find more."""


def _fold(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Takes branches while it folds, since each may decide the next."""
    return Pass(ctx, "fold_constants", fold, take_branch).run(program)


_PASSES = {"fold_constants": _fold, "simplify": simplify, "cse": cse, "dce": dce}


@checked_call
def optimize(program: Program, /) -> Program:
    """The program after `fold_constants`, `simplify`, `cse` and `dce`, until they change nothing.

    Every input stays, and no result changes beyond the order of a summation.
    """
    program, exposed = alone(as_program(program)), True
    while exposed:
        exposed = False
        for name, transform in _PASSES.items():
            program = run_transform(transform, name, program, ledger := Ledger())
            exposed |= any(map(ledger.decisions.get, _EXPOSING))
    return program
