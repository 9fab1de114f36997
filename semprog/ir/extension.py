"""Ops that users define, and the checks on what they declare."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from semprog.errors import EffectResourceError, InferenceError, ProgramBuildError, SemprogError
from semprog.errors.base import describe
from semprog.ir.attributes import freeze_attribute
from semprog.ir.constraints import Constraints
from semprog.ir.effects import Alias, Effect
from semprog.ir.op import DERIVED, Op, fields, with_attributes
from semprog.types import Dim, Guard, TensorType
from semprog.types.dtypes import is_family


class ExtensionOp(Op):
    """The base of a user's op, which is a frozen dataclass whose fields are its attributes.

    A subclass states `family`, `arity` and `result_count`, and defines `effects`, `aliases` and
    `infer`. To run, it defines one or more of `evaluate`, `lower` and `decompose`. A field with
    `compare=False` is the instance's own state, which is neither fingerprinted nor saved. The
    methods `traits_rule`, `jvp_rule`, `vjp_rule` and `batching_rule` are optional.
    """

    family: ClassVar[str]
    """A versioned name, such as `"demo.log.v1"`."""

    _unsavable: ClassVar[str] = ""
    _fresh_by_default: ClassVar[bool] = False
    """Whether declaring no aliases means that every result is fresh."""
    _lowers_effects: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The family."""
        return self.family

    def _optional_rule(self, name: str) -> Callable[..., Any] | None:
        is_field = any(field.name == name for field in fields(self))
        is_method = callable(getattr(type(self), name, None)) and not is_field
        return getattr(self, name) if is_method else None

    if TYPE_CHECKING:  # None of these has a default: leaving one out means something.

        def effects(self) -> Iterable[Effect]:
            """What the op reads and writes. An empty list says that it is pure."""

        def aliases(self) -> Iterable[Alias]:
            """Where the memory of each result comes from."""

        def infer(self, *args: Any, **kwargs: Any) -> Iterable[TensorType | Guard]:
            """From the operands' types, the results' types and any guards that the op needs."""

        def evaluate(self, *args: Any, **kwargs: Any) -> Iterable[Any]:
            """From NumPy arrays, the results as NumPy arrays."""

        def lower(self, *args: Any, **kwargs: Any) -> Iterable[Any]:
            """From JAX arrays, the results as JAX arrays."""

        def decompose(self, *args: Any, **kwargs: Any) -> Iterable[Any]:
            """From values, the results as values made by other ops."""


def has_rule(op: Op, rule: str) -> bool:
    """Whether an extension op defines `evaluate`, `lower` or `decompose`."""
    return callable(getattr(op, rule, None))


def class_rule(op: Op, name: str) -> Callable[..., Any] | None:
    """A method that a released op need not have known of, and so may have a field named after."""
    return op._optional_rule(name) if isinstance(op, ExtensionOp) else None


def lowers_effects(op: Op) -> bool:
    """Whether an op's `lower` gives JAX its effects, so that no host callback is needed."""
    return isinstance(op, ExtensionOp) and op._lowers_effects


def why_unsavable(op: ExtensionOp) -> str:
    """Why a program with this op cannot be saved, if it cannot."""
    return op._unsavable


def validate(op: ExtensionOp) -> ExtensionOp:
    """`op` if it is well formed, or a copy of it whose array attributes nobody can change."""
    cls = type(op).__name__
    if not is_family(family := getattr(op, "family", "")):
        error = ProgramBuildError.InvalidOp(cls, "its family must be a name like 'demo.log.v1'")
        raise error from EffectResourceError.InvalidFamily(family=family)
    declared = fields(op)
    stray = vars(op).keys() - DERIVED if not declared else ()
    if stray or (declared and not op.__dataclass_params__.frozen):  # type: ignore[attr-defined]
        raise ProgramBuildError.InvalidOp(family, f"{cls} must be a @dataclass(frozen=True)")
    for name in ("arity", "result_count"):
        count = getattr(op, name)
        if count is not None and not (type(count) is int and count >= 0):
            reason = f"its {name} must be a count or None, but is {describe(count)}"
            raise ProgramBuildError.InvalidOp(family, reason)
    given = op.attributes
    try:
        frozen = {name: freeze_attribute(value, name) for name, value in given.items()}
    except SemprogError as error:
        raise ProgramBuildError.InvalidOp(family, error.message) from None
    return op if all(frozen[name] is given[name] for name in given) else with_attributes(op, frozen)


_Declared = TypeVar("_Declared", Effect, Alias)


def declared(op: ExtensionOp, method: str, kind: type[_Declared]) -> tuple[_Declared, ...] | None:
    """The effects or aliases that an op declares; None if it does not."""
    try:
        items = getattr(op, method)() if has_rule(op, method) else getattr(op, method, None)
        if items is None:
            return None
        items = tuple(items) if isinstance(items, Iterable) else items
    except EffectResourceError as error:
        raise ProgramBuildError.InvalidEffectResource(op.name, error) from error
    if not isinstance(items, tuple) or not all(isinstance(item, kind) for item in items):
        reason = f"{method}() must give a list of sp.{kind.__name__}, but gave {describe(items)}"
        raise ProgramBuildError.InvalidOp(op.name, reason)
    return items


def check_aliases(op: Op, aliases: tuple[Alias, ...], operands: int, results: int) -> None:
    """Each alias is within the op's arity, and each result has exactly one."""
    for alias in aliases:
        if not 0 <= alias.output < results or not (
            alias.input is None or 0 <= alias.input < operands
        ):
            raise ProgramBuildError.AliasOutOfBounds(
                alias.output, results, alias.input, operands, op=op.name
            )
    named = [alias.output for alias in aliases]
    if not len(named) == len(set(named)) == results:
        raise ProgramBuildError.AliasCoverage(results, len(set(named)), op=op.name, named=named)


def infer(op: ExtensionOp, c: Constraints, types: tuple[TensorType, ...]) -> list[TensorType]:
    """Runs a user's inference, and sorts what it gives into result types and guards."""
    if not has_rule(op, "infer"):
        raise ProgramBuildError.InvalidOp(op.name, "it does not define infer")
    try:
        given: object = op.infer(*types)
        items = list(given) if isinstance(given, Iterable) else None
    except InferenceError:
        raise
    except Exception as error:
        raise InferenceError.RuleFailed(error) from error
    if items is None:
        raise InferenceError.InvalidResult(f"{describe(given)} and not a list")
    results = []
    for item in items:
        if isinstance(item, Guard):
            c.relation(None, item.lhs, item.relation, item.rhs, "its guard must hold")
        elif isinstance(item, TensorType) and all(isinstance(e, int | Dim) for e in item.shape):
            results.append(item)
        else:
            raise InferenceError.InvalidResult(describe(item))
    return results
