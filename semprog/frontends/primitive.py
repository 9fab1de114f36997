"""The short way to define an extension op: a few functions, which also run at once on arrays."""

from __future__ import annotations

import gc
import inspect
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from semprog.backends.lowering import lower
from semprog.backends.reference import evaluate
from semprog.errors import (
    ArgumentError,
    EffectResourceError,
    FileError,
    FrontendError,
    SemprogError,
)
from semprog.errors.argument import require_type
from semprog.errors.base import describe
from semprog.errors.location import caller_site
from semprog.frontends.tracing import as_value
from semprog.ir import Alias, Builder, Effect, ExtensionOp, Program, Value
from semprog.ir.arrays import as_literal, is_array, type_of
from semprog.ir.builder import ENTERED, builder_for
from semprog.ir.extension import has_rule, validate
from semprog.ir.nests import Tree, flat_tuple, flatten
from semprog.ir.table import Transaction
from semprog.types.dtypes import is_family

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

_DEFINED: WeakValueDictionary[str, Primitive] = WeakValueDictionary()
_DEFINING = threading.Lock()
_KEPT_CALLS = 64


@dataclass(frozen=True)
class PrimitiveOp(ExtensionOp):
    """A use of a `Primitive`, with its keywords as attributes."""

    keywords: tuple[tuple[str, Any], ...]
    primitive: Primitive = field(compare=False)
    rules: dict[str, Callable[..., Any]] = field(compare=False, repr=False)

    _fresh_by_default = True

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.primitive.family

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.keywords)

    def _replace(self, attributes: dict[str, Any]) -> Self:
        return type(self)(tuple(attributes.items()), self.primitive, self.rules)

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, PrimitiveOp) and other.family == self.family
        return same and self._spelling == other._spelling  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.family, self._spelling))

    def __reduce__(self) -> tuple[Any, ...]:
        return _use, (self.primitive, self.attributes)

    def effects(self) -> Any:
        return self.primitive._effects

    def aliases(self) -> Any:
        return self.primitive._aliases

    def _rule(self, name: str) -> Callable[..., list[Any]] | None:
        return partial(self._apply, self.rules[name]) if name in self.rules else None

    def _apply(self, rule: Callable[..., Any], *operands: Any) -> list[Any]:
        given = rule(*operands, **self.attributes)
        return list(given) if isinstance(given, tuple | list) else [] if given is None else [given]

    infer = property(lambda self: self._rule("abstract_eval"))
    evaluate = property(lambda self: self._rule("impl"))
    lower = property(lambda self: self._rule("lowering"))


class Primitive:
    """An operation that records itself on values, and runs at once on arrays.

    It is declared with `pure=True` or a list of `effects`. Its results are fresh unless `aliases`
    says otherwise. Each rule takes the operands and then the attributes as keywords, and gives one
    result, a tuple of them, or None.
    """

    def __init__(
        self,
        family: str,
        *,
        pure: bool = False,
        effects: Iterable[Effect] | None = None,
        aliases: Iterable[Alias] | None = None,
    ) -> None:
        if not is_family(family):
            raise EffectResourceError.InvalidFamily(family=family)
        self.family = family
        self._effects = _declared(effects, Effect, "effects")
        self._aliases = _declared(aliases, Alias, "aliases")
        if pure and self._effects:
            raise ArgumentError.Signature(family, "it cannot be pure and have effects")
        if pure:
            self._effects = ()
        self._rules: dict[str, Callable[..., Any]] = {}
        self._ops: WeakValueDictionary[object, ExtensionOp] = WeakValueDictionary()
        self._calls: dict[object, Callable[..., Any]] = {}
        if family in _DEFINED:
            gc.collect()  # A definition that nothing uses any more is no obstacle.
        with _DEFINING:
            self._earlier = _DEFINED.get(family)
            for what in ("effects", "aliases") if self._earlier else ():
                if getattr(self._earlier, f"_{what}") != getattr(self, f"_{what}"):
                    raise FrontendError.FamilyRedefined(family, what)
            _DEFINED.setdefault(family, self)

    def def_abstract_eval(self, rule: _Rule) -> _Rule:
        """Sets the rule from operand types to result types, among which there may be guards."""
        return self._define("abstract_eval", rule)

    def def_impl(self, rule: _Rule) -> _Rule:
        """Sets the rule on NumPy arrays."""
        return self._define("impl", rule)

    def def_lowering(self, rule: _Rule) -> _Rule:
        """Sets the rule on JAX arrays."""
        return self._define("lowering", rule)

    def def_trace(self, rule: _Rule) -> _Rule:
        """Makes the primitive a composite: on values, it records whatever `rule` does.

        The rule gets the call's arguments as they are, nests and constants included.
        """
        return self._define("trace", rule)

    def _define(self, name: str, rule: _Rule) -> _Rule:
        require_type(rule, Callable, f"the rule for def_{name}")
        for known in (self, self._earlier):
            if known and name in known._rules and _code(known._rules[name]) != _code(rule):
                raise FrontendError.FamilyRedefined(self.family, f"rules for def_{name}")
        self._rules = {**self._rules, name: rule}  # Ops that are recorded keep the rules they had.
        self._ops.clear()
        self._calls.clear()
        return rule

    def op(self, /, **attributes: Any) -> ExtensionOp:
        """The op with these attributes, for `Builder.add_op`."""
        if "abstract_eval" not in self._rules:
            fix = "def_abstract_eval or def_trace"
            raise FrontendError.MissingRule(self.family, "its result types", fix)
        op = validate(PrimitiveOp(tuple(sorted(attributes.items())), self, self._rules))
        # Equal uses are one instance, so that equal programs share their compiled code.
        return self._ops.setdefault((op._spelling, op._extents, repr(op.attributes)), op)

    def bind(self, /, *operands: Any, **attributes: Any) -> Any:
        """Records the primitive if an operand is a value or a builder is current; else runs it."""
        for name, attribute in attributes.items():
            if any(isinstance(leaf, Value) for leaf in flatten(attribute)[0]):
                expected = "fixed when it is recorded (pass a value by position)"
                raise ArgumentError.WrongType(f"attribute {name!r}", expected, describe(attribute))
        values = [leaf for leaf in flatten(operands)[0] if isinstance(leaf, Value)]
        if not values and not ENTERED.get():
            return self._run(operands, attributes)
        builder = builder_for(values, self.family)
        with builder, Transaction(builder._table):
            if "trace" in self._rules:
                return self._rules["trace"](*operands, **attributes)
            results = builder.add_op(self.op(**attributes), *map(as_value, operands))
        return results[0] if len(results) == 1 else results or None

    __call__ = bind

    def _run(self, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        """Runs on arrays, through a program of one call, so that every check applies."""
        if not self._rules.keys() & {"impl", "lowering", "trace"}:
            raise FrontendError.MissingRule(self.family, "running on arrays", "def_impl")
        if "impl" in self._rules and "abstract_eval" not in self._rules:
            return self._rules["impl"](*operands, **attributes)
        if "trace" in self._rules:
            leaves, nest = flatten(operands)
            arrays = list(filter(is_array, leaves))
            program = self._program(leaves, nest, attributes)
            needs_jax = any(
                has_rule(op, "lower") and not has_rule(op, "evaluate") for op in program._extensions
            )
            return _runner(program, needs_jax or _any_from_jax(arrays))(*arrays)
        arrays = [x if is_array(x) else as_literal(x) for x in operands]
        on_jax = "impl" not in self._rules or _any_from_jax(arrays)
        op = self.op(**attributes)
        key = op, repr(op.attributes), tuple(map(type_of, arrays)), on_jax
        if (call := self._calls.get(key)) is None:
            if len(self._calls) >= _KEPT_CALLS:
                self._calls.clear()
            program = self._program(arrays, flat_tuple(len(arrays)), attributes)
            call = self._calls[key] = _runner(program, on_jax)
        try:
            return call(*arrays)
        except SemprogError as error:  # The program may be from a call at another line.
            error._at(caller_site())
            raise

    def _program(self, leaves: list[Any], nest: Tree, attributes: dict[str, Any]) -> Program:
        """The program of one call, with an input for each array among its operands."""
        with Builder(self.family) as builder:
            operands = [
                builder.input(f"operand{position}", type_of(leaf)) if is_array(leaf) else leaf
                for position, leaf in enumerate(leaves)
            ]
            results, result_nest = flatten(self.bind(*nest.build(operands), **attributes))
            return builder._freeze(list(map(as_value, results)), result_nest)

    def __repr__(self) -> str:
        return f"<Primitive {self.family}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _defined, (self.family,)


def _any_from_jax(arrays: Iterable[object]) -> bool:
    return any(type(x).__module__.startswith("jax") for x in arrays)


def _runner(program: Program, on_jax: bool) -> Callable[..., Any]:
    return lower(program) if on_jax else partial(evaluate, program)


def _use(primitive: Primitive, attributes: dict[str, Any]) -> ExtensionOp:
    return primitive.op(**attributes)


def _defined(family: str) -> Primitive:
    if (found := _DEFINED.get(family)) is None:
        raise FileError.MissingExtension(family)
    return found


def _declared(items: Any, kind: type, argument: str) -> tuple[Any, ...] | None:
    if items is None:
        return None
    listed = require_type(items, Iterable, argument)
    return tuple(require_type(item, kind, f"each of {argument}") for item in listed)


def _code(rule: Callable[..., Any]) -> object:
    """What a rule does, so that running the same definition again is no redefinition."""
    if isinstance(rule, partial):
        return _code(rule.func), _plain([*rule.args, *rule.keywords.values()])
    if inspect.ismethod(rule):
        return _code(rule.__func__)
    if not inspect.isfunction(rule):
        return rule
    given = [*(rule.__defaults__ or ()), *(rule.__kwdefaults__ or {}).values()]
    for cell in rule.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            given.append(cell.cell_contents)
    return _instructions(rule.__code__), _plain(given)


def _plain(given: Iterable[object]) -> list[str]:
    """The numbers and strings that a rule holds. Other objects are its state."""
    return [repr(item) for item in given if isinstance(item, int | float | complex | str)]


def _instructions(code: Any) -> object:
    constants = [_instructions(c) if inspect.iscode(c) else repr(c) for c in code.co_consts]
    return code.co_code, code.co_names, constants


def primitive(
    family: str,
    *,
    pure: bool = False,
    effects: Iterable[Effect] | None = None,
    aliases: Iterable[Alias] | None = None,
) -> Callable[[Callable[..., Any]], Primitive]:
    """A decorator that makes a `Primitive` from its abstract evaluation."""

    def define(abstract_eval: Callable[..., Any]) -> Primitive:
        made = Primitive(family, pure=pure, effects=effects, aliases=aliases)
        made.def_abstract_eval(abstract_eval)
        made.__doc__ = abstract_eval.__doc__
        return made

    return define
