"""The standard passes, in their standard order."""

from semprog.errors.argument import checked_call
from semprog.ir import Program, Value
from semprog.ir.calls import alone
from semprog.ir.program import as_program
from semprog.remarks import Reason
from semprog.transforms.context import Context, Ledger, ledger_of
from semprog.transforms.folding import fold
from semprog.transforms.functions import checked_transform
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
    return _optimized(alone(as_program(program)), Ledger())


def _optimized(program: Program, outer: Ledger) -> Program:
    """What the passes give up, such as the effects in a branch that is not taken, joins `outer`."""
    exposed = True
    while exposed:
        exposed = False
        for name, transform in _PASSES.items():
            program = run_transform(transform, name, program, ledger := Ledger())
            outer.effects |= ledger.effects
            exposed |= any(map(ledger.decisions.get, _EXPOSING))
    return program


def _step(ctx: Context, program: Program) -> tuple[Value, ...]:
    """`sp.optimize` as a step of `sp.apply`, which can check it."""
    return ctx.import_program(_optimized(program, ledger_of(ctx)))


_step.__name__ = "optimize"
optimize_step = checked_transform(_step)
