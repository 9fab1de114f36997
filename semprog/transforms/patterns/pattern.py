"""`sp.pattern`: a rule that is written as two functions of values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, get_args

from semprog import ops
from semprog.errors import ArgumentError, SemprogError
from semprog.errors.argument import checked_call, require_type
from semprog.frontends.tracing import as_value
from semprog.ir import Value
from semprog.ir.copying import Copy
from semprog.ir.internal import table_of
from semprog.ir.nests import flatten
from semprog.ir.nodes import make_node
from semprog.ir.op import with_attributes
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import current
from semprog.ops.contraction import Precision
from semprog.transforms.functions import checked_name, name_of
from semprog.transforms.patterns.formulas import Formula
from semprog.transforms.patterns.matching import Match

_PRECISIONS = get_args(Precision)
_ALTERNATIVES = 32


class Declined(Exception):
    """A replacement could not be built."""


class Pattern:
    """A rule for `sp.rewrite`, as `sp.pattern` gives it."""

    prefers_larger = False

    def __init__(
        self, name: str, formulas: Sequence[Formula], replace: Any = None, where: Any = None
    ) -> None:
        self.__name__, self.formulas, self._replace, self._where = name, formulas, replace, where
        has_choice = where or any(len(s.roots) > 1 for f in formulas for s in f.skeletons)
        self.alternatives = _ALTERNATIVES if has_choice else 1
        """How many matches are kept at one operation, in case the first will not do."""

    def enters(self, owner: object) -> bool:
        """Whether it looks in the bodies of this op."""
        return True

    def accepts(self, formula: Formula, match: Match) -> bool:
        """Whether a match is wanted, as far as the source tells."""
        return True

    def reads(self, formula: Formula, match: Match) -> list[int]:
        """The positions of the arguments that a replacement needs."""
        return list(range(len(match.arguments)))

    def apply(
        self, copy: Copy, formula: Formula, match: Match, arguments: Sequence[Value]
    ) -> Sequence[Value] | None:
        """Adds what replaces a match."""
        if self._where and not self._where(*arguments, **match.keywords):
            return None
        start = len(copy.table.nodes)
        try:
            if (returned := self._replace(*arguments, **match.keywords)) is None:
                return None
            types = [form.type(match.graph) for form in match.results]
            leaves = flatten(returned)[0]
            results = list(map(_as_result, leaves, types)) + leaves[len(types) :]
        except SemprogError as error:
            raise Declined(error.message) from error
        _inherit_precision(match, start)
        return results

    def __repr__(self) -> str:
        return f"<pattern {self.__name__}>"


def _as_result(leaf: Any, type: Any) -> Value:
    is_number = isinstance(leaf, int | float | complex)
    return (
        asvalue(leaf, type.dtype)
        if is_number
        else leaf
        if isinstance(leaf, Value)
        else as_value(leaf)
    )


def _inherit_precision(match: Match, start: int) -> None:
    """Gives the products from `start` on, unless they name one, the best that the match has."""
    table, nodes = table_of(current()), match.graph.block.nodes
    own = (nodes[index].op.attributes.get("precision") for index in match.operations)
    best = next(iter(sorted(set(own) & set(_PRECISIONS), key=_PRECISIONS.index)), _PRECISIONS[0])
    for index in range(start, len(table.nodes)) if best != _PRECISIONS[0] else ():
        node = table.nodes[index]
        if (
            isinstance(node.op, ops.DotGeneral | ops.Convolution)
            and node.op.precision == _PRECISIONS[0]
        ):
            op = with_attributes(node.op, {"precision": best})
            table.journal.assign(
                table.nodes, index, make_node(op, node.operand_types).guarded(node.guards)
            )


@checked_call
def pattern(
    find: Callable[..., Any],
    replace: Callable[..., Any],
    *,
    where: Callable[..., object] | None = None,
    options: Mapping[str, Iterable[Any]] | None = None,
) -> Pattern:
    """A rule that puts `replace(*args)` wherever a program computes `find(*args)`.

    It matches at any types, up to the order of commutative operands and to reshapes, transposes and
    broadcasts that come to the same. `where(*args)` may decline. `options` lists the values to try
    for each of some keywords, which all three functions take.
    """
    require_type(find, Callable, "find")
    listed = {
        name: list(require_type(values, Iterable, f"options[{name!r}]"))
        for name, values in (require_type(options, Mapping | None, "options") or {}).items()
    }
    if not all(listed.values()):
        raise ArgumentError.InvalidValue("each of options", "a nonempty list", "empty")
    formula = Formula(
        find, [dict(zip(listed, each, strict=True)) for each in product(*listed.values())]
    )
    for argument, function in {"replace": replace, **({"where": where} if where else {})}.items():
        checked_name(function, argument, *formula.parameters, keywords=listed)
    formula.probe()
    names = (name_of(function) for function in (find, replace))
    return Pattern(
        next((x for x in names if x != "<lambda>"), "pattern"), [formula], replace, where
    )
