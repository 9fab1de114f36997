"""The standard passes, in their standard order."""

from semprog.errors.argument import checked_call
from semprog.ir import Program
from semprog.remarks import Reason
from semprog.transforms.folding import fold_constants
from semprog.transforms.identities import simplify
from semprog.transforms.redundancy import cse, dce
from semprog.transforms.transaction import apply

_PASSES = (fold_constants, simplify, cse, dce)
_EXPOSING = (Reason.FOLDED, Reason.SIMPLIFIED, Reason.MERGED)
"""The decisions after which a further round may find more."""


@checked_call
def optimize(program: Program, /) -> Program:
    """The program after `fold_constants`, `simplify`, `cse` and `dce`, until they change nothing.

    Every input stays, and no result changes beyond the order of a summation.
    """
    while True:
        program = apply(program, *_PASSES)
        summaries = program.remarks[-len(_PASSES) :]
        if not any(reason in summary.args for summary in summaries for reason in _EXPOSING):
            return program
