"""Keeps in the program the relations that a function needs and none of its ops does."""

from collections.abc import Iterable

from semprog import ops
from semprog.ir.constraints import Constraints
from semprog.ir.value import Value
from semprog.numpy._recording import current
from semprog.types import Extent, Guard
from semprog.types.dims import Relation


def add_guards(guards: Iterable[Guard], *, on: Value | None = None) -> None:
    """Attaches guards to the op that made `on`, or else each to an op of its own."""
    for guard in guards:
        if on is None:
            current().add_op(ops.Require(guard.lhs, guard.relation, guard.rhs))
        else:
            current().guard(on, guard)


def require(lhs: Extent, relation: Relation, rhs: Extent, requirement: str) -> None:
    """Proves a relation, refuses it, or holds it as a guard."""
    c = Constraints()
    c.relation(None, lhs, relation, rhs, requirement)
    add_guards(c.guards)
