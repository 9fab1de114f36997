"""The rule of an `ops.CustomDerivative`, as programs.

Those are functions with dimensions of their own: each of `names` is the op's size at its position,
and any other is read off an operand. A mask marks the operands that move, or that are batched.

| Kind | Its programs |
|---|---|
| `jvp` | from the operands and the moving ones' tangents, to the results and the inexact ones' |
| `vjp` | from the operands to the results and residuals; from those and the inexact results' |
|       | cotangents to the moving operands' |
| `vmap` | from the operands, some with a leading axis, to the results, all with one |
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, Literal, TypeAlias

from semprog.errors import LoweringError, SemprogError
from semprog.ir.block import Block
from semprog.ir.copying import Copy
from semprog.ir.extension import why_unsavable
from semprog.ir.facts import flow_of
from semprog.ir.nodes import Node
from semprog.ir.op import with_attributes
from semprog.ir.program import Program, make_program
from semprog.ir.table import Table
from semprog.remarks import Reason, RemarkKind, emit
from semprog.types.dtypes import INEXACT

RuleKind: TypeAlias = Literal["jvp", "vjp", "vmap"]
Mask: TypeAlias = tuple[bool, ...]
Programs: TypeAlias = tuple[Program, ...]

KEPT_ORDERS = 2
"""How many times over a saved rule can be applied."""
LOST = "its custom rule was left behind when the program was saved, printed or edited"


class CustomRule:
    """Makes its programs when they are first asked for."""

    takes_any_mask = True
    """If not, it works only with tangents for all that may move, and with all operands batched."""

    def __init__(
        self, label: str, kinds: Iterable[RuleKind], names: Iterable[str], moving: Iterable[bool]
    ) -> None:
        self.label, self.kinds, self.names = label, frozenset(kinds), tuple(names)
        self.moving = tuple(moving)
        """The operands that it can differentiate by: the inexact ones that are not closed over."""
        self._made: dict[object, Programs] = {}

    def mask(self, kind: RuleKind, wanted: Iterable[bool] | None = None) -> Mask:
        """A mask that the rule takes, which marks at least what is wanted; by default, the most."""
        most = (True,) * len(self.moving) if kind == "vmap" else self.moving
        mask = most if wanted is None else tuple(wanted)
        if any(marked > allowed for marked, allowed in zip(mask, most, strict=True)):
            reason = "its custom derivative rule does not cover the values that it closes over"
            raise self.refusal(kind, reason)
        return mask if self.takes_any_mask else most

    def programs(self, kind: RuleKind, mask: Mask, size: int | None = None) -> Programs:
        """The programs of a kind. `size` is that of a batch, if it is known."""
        if (key := (kind, mask, size)) not in self._made:
            self._made[key] = self.make(kind, mask, size)
        return self._made[key]

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        raise NotImplementedError

    def refusal(self, kind: RuleKind, reason: str) -> SemprogError:
        if kind == "vmap":
            return LoweringError.NotBatchable(self.label, reason)
        return LoweringError.NotDifferentiable(self.label, reason)

    def __reduce__(self) -> tuple[Any, ...]:
        own = kept(self)
        return StoredRule, (own.label, own.kinds, own.names, own.moving, own.stored)


class StoredRule(CustomRule):
    """A rule whose programs are at hand. To use one that it lacks is a `failure`."""

    takes_any_mask = False

    def __init__(
        self,
        label: str,
        kinds: Iterable[RuleKind],
        names: Iterable[str],
        moving: Iterable[bool],
        stored: Mapping[RuleKind, Programs] | None = None,
    ) -> None:
        super().__init__(label, kinds, names, moving)
        self.stored = dict(stored or {})
        self.failure: Exception | str = LOST

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        if kind in self.stored:
            return self.stored[kind]
        if isinstance(self.failure, str):
            raise self.refusal(kind, self.failure)
        said = getattr(self.failure, "message", self.failure)
        raise self.refusal(kind, f"its custom rule failed: {said}") from self.failure


def fits(rule: StoredRule, body: Program, sizes: int) -> bool:
    """Whether a rule's programs take and give the dtypes and ranks that they must for a body."""

    def forms(values: Iterable[Any], batch: int = 0) -> list[tuple[Any, int]]:
        return [(x.dtype, x.ndim + batch) for x in values]

    xs, ys = forms(body.inputs), forms(body.outputs)
    dxs, dys = list(compress(xs, rule.moving)), [y for y in ys if y[0].kind in INEXACT]
    for kind, programs in rule.stored.items():
        found = [(forms(p.inputs), forms(p.outputs)) for p in programs]
        saved = found[0][1][len(ys) :] if found else []
        expected = {
            "jvp": [(xs + dxs, ys + dys)],
            "vjp": [(xs, ys + saved), (saved + dys, dxs)],
            "vmap": [(forms(body.inputs, 1), forms(body.outputs, 1))],
        }
        unsized = {name for p in programs for name in p._signature.size_keywords} - set(rule.names)
        if found != expected[kind] or unsized:
            return False
    return (len(rule.names), len(rule.moving)) == (sizes, len(xs))


def kept(rule: CustomRule, orders: int = KEPT_ORDERS) -> StoredRule:
    """What a file keeps of a rule. The rules in its programs are kept to one order less."""
    stored: dict[RuleKind, Programs] = {}
    for kind in sorted(rule.kinds) if orders else ():
        try:
            programs = rule.programs(kind, rule.mask(kind))
        except SemprogError as error:
            _dropped(rule, error.message)
            continue
        extensions = (op for program in programs for op in program._block.extensions)
        if reason := next(filter(None, map(why_unsavable, extensions)), ""):
            _dropped(rule, f"it has an op that cannot be saved: {reason}")
        else:
            stored[kind] = tuple(map(partial(_shortened, orders - 1), programs))
    return StoredRule(rule.label, rule.kinds, rule.names, rule.moving, stored)


def _dropped(rule: CustomRule, reason: str) -> None:
    if not isinstance(rule, StoredRule) or rule.failure != LOST:
        message = f"the custom rule of {rule.label} is left out, since {reason}"
        emit(RemarkKind.MISSED, Reason.DROPPED, category="save", message=message)


class _Shortening(Copy):
    orders: int

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        op: Any = node.op
        if not (node.bodies and flow_of(op).sealed):
            return self.emit(source, index, node, operands)
        op, operands = self.copy_bodies(node, operands)
        op, loc = (
            with_attributes(op, {"rule": op.rule and kept(op.rule, self.orders)}),
            source.locs[index],
        )
        return self.table.append(self.node(node, op, operands, loc), operands, loc)


def _shortened(orders: int, program: Program) -> Program:
    copy = _Shortening(Table(program.name))
    copy.orders = orders
    block = Block(copy.table, copy.program(program))
    copy.table.close()
    return make_program(block)
