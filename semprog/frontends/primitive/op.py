"""The extension op that a primitive records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from semprog.ir import ExtensionOp
from semprog.ir.effects import Alias, Effect
from semprog.ir.op import text_of

if TYPE_CHECKING:
    from semprog.frontends.primitive.definition import Primitive


class Definition(NamedTuple):
    """What a primitive declares, and its rules by name."""

    effects: tuple[Effect, ...] | None
    aliases: tuple[Alias, ...] | None
    rules: dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class PrimitiveOp(ExtensionOp):
    """A use of a `Primitive`, with its keywords as attributes."""

    keywords: tuple[tuple[str, Any], ...]
    primitive: Primitive = field(compare=False)
    definition: Definition = field(compare=False, repr=False)

    _fresh_by_default = True

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.primitive.family

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.keywords)

    def _with_attributes(self, attributes: dict[str, Any]) -> Self:
        return type(self)(tuple(attributes.items()), self.primitive, self.definition)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PrimitiveOp):
            return False
        return (self.family, text_of(self)) == (other.family, text_of(other))

    def __hash__(self) -> int:
        return hash((self.family, text_of(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _use, (self.primitive, self.attributes)

    def effects(self) -> Any:
        return self.definition.effects

    def aliases(self) -> Any:
        return self.definition.aliases

    def _rule(self, name: str) -> Callable[..., list[Any]] | None:
        rules = self.definition.rules
        return partial(self._apply, rules[name]) if name in rules else None

    def _apply(self, rule: Callable[..., Any], *operands: Any) -> list[Any]:
        given = rule(*operands, **self.attributes)
        return list(given) if isinstance(given, tuple | list) else [] if given is None else [given]

    infer = property(lambda self: self._rule("abstract_eval"))
    evaluate = property(lambda self: self._rule("impl"))
    lower = property(lambda self: self._rule("lowering"))
    decompose = property(lambda self: self._rule("decompose"))

    def _optional_rule(self, name: str) -> Callable[..., Any] | None:
        rule = self.definition.rules.get(name.removesuffix("_rule"))
        return rule and partial(rule, **self.attributes)


def _use(primitive: Primitive, attributes: dict[str, Any]) -> ExtensionOp:
    return primitive.op(**attributes)
