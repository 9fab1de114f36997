"""`sp.Primitive`: its declarations, its rules and its calls."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload
from weakref import WeakValueDictionary

from semprog._cache import Cache
from semprog.errors import (
    ArgumentError,
    EffectResourceError,
    FileError,
    FrontendError,
    SemprogError,
)
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import blame, describe
from semprog.errors.location import caller_loc
from semprog.frontends.primitive.eager import any_from_jax, any_traced, arrays_in, prepare, types_of
from semprog.frontends.primitive.op import Definition, PrimitiveOp
from semprog.frontends.primitive.sameness import same_rule
from semprog.frontends.tracing import as_value, values_in
from semprog.ir import Alias, Builder, Effect, ExtensionOp, Value
from semprog.ir.arrays import as_literal, is_array
from semprog.ir.builder import ENTERED, builder_for
from semprog.ir.extension import validate
from semprog.ir.internal import table_of
from semprog.ir.op import key_of
from semprog.ir.transaction import Transaction
from semprog.types.dtypes import is_family

if TYPE_CHECKING:  # The TypeVar of Python 3.11 takes no default.
    import typing_extensions

    _Result_co = typing_extensions.TypeVar("_Result_co", covariant=True, default=Any)
else:
    _Result_co = TypeVar("_Result_co", covariant=True)
_Rule = TypeVar("_Rule", bound=Callable[..., Any])

_DEFINED: WeakValueDictionary[str, Primitive] = WeakValueDictionary()
_DEFINING = threading.Lock()
_KEPT_CALLS = 64


class Primitive(Generic[_Result_co]):
    """An operation that records itself on values, and runs at once on arrays.

    It is declared with `pure=True` or a list of `effects`. Its results are fresh unless `aliases`
    says otherwise. Each rule takes the operands and then the attributes as keywords, and gives one
    result, a tuple of them, or None. The type parameter is what a call gives when it records.
    """

    @checked_call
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
        declared = _declared(effects, Effect, "effects")
        if require_type(pure, bool, "pure") and declared:
            raise ArgumentError.Signature(family, "it cannot be pure and have effects")
        self._definition = Definition(
            () if pure else declared, _declared(aliases, Alias, "aliases"), {}
        )
        self._ops: WeakValueDictionary[object, ExtensionOp] = WeakValueDictionary()
        self._calls = Cache[object, Callable[..., Any]](_KEPT_CALLS)
        self._first = _register(self)

    def def_abstract_eval(self, rule: _Rule) -> _Rule:
        """Sets the rule from operand types to result types, among which there may be guards."""
        return self._define("abstract_eval", rule)

    def def_impl(self, rule: _Rule) -> _Rule:
        """Sets the rule on NumPy arrays."""
        return self._define("impl", rule)

    def def_lowering(self, rule: _Rule) -> _Rule:
        """Sets the rule on JAX arrays."""
        return self._define("lowering", rule)

    def def_decompose(self, rule: _Rule) -> _Rule:
        """Sets the rule that computes the results from values, with other ops."""
        return self._define("decompose", rule)

    def def_jvp(self, rule: _Rule) -> _Rule:
        """Sets `rule(operands, results, tangents)`, which gives the results' tangents."""
        return self._define("jvp", rule)

    def def_vjp(self, rule: _Rule) -> _Rule:
        """Sets `rule(operands, results, cotangents)`, which gives the operands' cotangents."""
        return self._define("vjp", rule)

    def def_batching(self, rule: _Rule) -> _Rule:
        """Sets `rule(operands, axes)`, which gives the results and their batch axes."""
        return self._define("batching", rule)

    def def_trace(self, rule: _Rule) -> _Rule:
        """Makes the primitive a composite: on values, it records whatever `rule` does.

        The rule gets the call's arguments as they are, nests and constants included.
        """
        return self._define("trace", rule)

    def _define(self, name: str, rule: _Rule) -> _Rule:
        require_type(rule, Callable, f"the rule for def_{name}")
        for known in (self._definition.rules, _definition_of(self._first).rules):
            if name in known and not same_rule(known[name], rule):
                raise FrontendError.FamilyRedefined(self.family, f"rules for def_{name}")
        rules: Any = {**self._definition.rules, name: rule}  # Recorded ops keep the rules they had.
        self._definition = self._definition._replace(rules=rules)
        self._ops.clear()
        self._calls.clear()
        return rule

    def op(self, /, **attributes: Any) -> ExtensionOp:
        """The op with these attributes, for `Builder.add_op`."""
        if "abstract_eval" not in self._definition.rules:
            fix = "def_abstract_eval or def_trace"
            raise FrontendError.MissingRule(self.family, "its result types", fix)
        op = validate(PrimitiveOp(tuple(sorted(attributes.items())), self, self._definition))
        # Equal uses are one instance, so that equal programs share their compiled code.
        return self._ops.setdefault((key_of(op), repr(op.attributes)), op)

    @overload
    def __call__(self, /, *operands: Value, **attributes: object) -> _Result_co: ...
    @overload
    def __call__(self, first: Value, /, *others: object, **attributes: object) -> _Result_co: ...
    @overload
    def __call__(self, /, *operands: object, **attributes: object) -> Any: ...
    def __call__(self, /, *operands: object, **attributes: object) -> Any:
        """Records the primitive if an operand is a value or a builder is current; else runs it."""
        for name, attribute in attributes.items():
            if values_in(attribute):
                expected = "fixed when it is recorded (pass a value by position)"
                raise ArgumentError.WrongType(f"attribute {name!r}", expected, describe(attribute))
        if (values := values_in(operands)) or (ENTERED.get() and not any_traced(operands)):
            return self._record(builder_for(values, self.family), operands, attributes)
        return self._run(operands, attributes)

    bind = __call__

    def _record(
        self, builder: Builder, operands: tuple[Any, ...], attributes: dict[str, Any]
    ) -> Any:
        with builder, Transaction(table_of(builder)):
            if "trace" in self._definition.rules:
                return self._definition.rules["trace"](*operands, **attributes)
            results = builder.add_op(self.op(**attributes), *map(as_value, operands))
        return results[0] if len(results) == 1 else results or None

    def _run(self, operands: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        if not self._definition.rules.keys() & {"impl", "lowering", "decompose", "trace"}:
            raise FrontendError.MissingRule(self.family, "running on arrays", "def_impl")
        if "impl" in self._definition.rules and "abstract_eval" not in self._definition.rules:
            return self._definition.rules["impl"](*operands, **attributes)
        record = partial(self, **attributes)
        if "trace" in self._definition.rules:  # Its constants may be anything, so no call is kept.
            return prepare(self.family, record, operands)(*arrays_in(operands))
        arrays = [x if is_array(x) else as_literal(x) for x in operands]
        op = self.op(**attributes)
        key = op, repr(op.attributes), types_of(arrays), any_from_jax(arrays)
        if (call := self._calls.get(key)) is None:
            call = self._calls.put(key, prepare(self.family, record, arrays))
        try:
            return call(*arrays)
        except SemprogError as error:  # The program may be from a call at another line.
            blame(error, caller_loc())
            raise

    def __repr__(self) -> str:
        return f"<Primitive {self.family}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _defined, (self.family,)


def _register(new: Primitive) -> Primitive:
    """The first definition of a family that is still in use, with which `new` must agree."""
    if new.family in _DEFINED:
        gc.collect()  # A definition that nothing uses any more is no obstacle.
    with _DEFINING:
        first = _DEFINED.setdefault(new.family, new)
    for part in ("effects", "aliases"):
        if getattr(_definition_of(first), part) != getattr(_definition_of(new), part):
            raise FrontendError.FamilyRedefined(new.family, part)
    return first


def _definition_of(primitive: Primitive) -> Definition:
    return primitive._definition  # noqa: SLF001


def _defined(family: str) -> Primitive:
    if (found := _DEFINED.get(family)) is None:
        raise FileError.MissingExtension(family)
    return found


def _declared(items: Any, kind: type, argument: str) -> tuple[Any, ...] | None:
    if items is None:
        return None
    listed = require_type(items, Iterable, argument)
    return tuple(require_type(item, kind, f"each of {argument}") for item in listed)
