"""Faults that a builder finds, at the line that causes them."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant
from semprog.errors.inference import InferenceError
from semprog.errors.resource import EffectResourceError
from semprog.errors.structural import ProgramStructuralError

if TYPE_CHECKING:
    from semprog.types import DType, Guard


class ProgramBuildError(SemprogError):
    """A builder refused a call. It is left as it was."""

    ForeignValue: TypeAlias = "_ForeignValue"
    ForeignImportRoot: TypeAlias = "_ForeignImportRoot"
    ForeignBindings: TypeAlias = "_ForeignBindings"
    UnsupportedControlFlow: TypeAlias = "_UnsupportedControlFlow"
    InvalidImport: TypeAlias = "_InvalidImport"
    BindingTargetNotInput: TypeAlias = "_BindingTargetNotInput"
    GuardTargetNotOperationOutput: TypeAlias = "_GuardTargetNotOperationOutput"
    DuplicateBinding: TypeAlias = "_DuplicateBinding"
    TooManyValues: TypeAlias = "_TooManyValues"
    Arity: TypeAlias = "_Arity"
    Metadata: TypeAlias = "_Metadata"
    OutputMetadataCount: TypeAlias = "_OutputMetadataCount"
    UndeclaredExtensionEffects: TypeAlias = "_UndeclaredExtensionEffects"
    UndeclaredExtensionAliases: TypeAlias = "_UndeclaredExtensionAliases"
    InvalidEffectResource: TypeAlias = "_InvalidEffectResource"
    AliasOutOfBounds: TypeAlias = "_AliasOutOfBounds"
    ExternalScalarWithoutIdentity: TypeAlias = "_ExternalScalarWithoutIdentity"
    AliasCoverage: TypeAlias = "_AliasCoverage"
    InvalidOp: TypeAlias = "_InvalidOp"
    Frozen: TypeAlias = "_Frozen"
    NoCurrentBuilder: TypeAlias = "_NoCurrentBuilder"
    BodyOpen: TypeAlias = "_BodyOpen"
    DuplicateInput: TypeAlias = "_DuplicateInput"
    DuplicateDimension: TypeAlias = "_DuplicateDimension"
    ConflictingBound: TypeAlias = "_ConflictingBound"
    NotBound: TypeAlias = "_NotBound"
    GuardRefuted: TypeAlias = "_GuardRefuted"
    NotConcrete: TypeAlias = "_NotConcrete"


@variant(
    "{e.value} does not belong here: it comes from another builder or program, "
    "leaked out of a body, or was made by a call that failed"
)
class _ForeignValue(ProgramBuildError, ValueError):
    """An operand or target is another builder's, leaked out of a body, or was rolled back."""

    _: KW_ONLY
    value: str = "a value"


@variant("import root {e.value} is not a value of the program being imported")
class _ForeignImportRoot(ProgramBuildError, ValueError):
    """An import's root is not a value of the source."""

    _: KW_ONLY
    value: str = "value"


@variant("these bindings belong to another program; pass the source's own, or None")
class _ForeignBindings(ProgramBuildError, ValueError):
    """The bindings given to an import are not the source's."""


@variant("{e.construct} cannot be recorded in a program")
class _UnsupportedControlFlow(ProgramBuildError, TypeError):
    """Python branches on a value or loops over a symbolic axis, or an importer meets the like."""

    construct: str
    _: KW_ONLY
    fix: str = "branch with sp.cond or snp.where, and loop with sp.while_loop"


@variant("the imported program is invalid: {e.source.message}")
class _InvalidImport(ProgramBuildError, ValueError):
    """An imported `ProgramSpec` has a structural fault."""

    source: ProgramStructuralError


@variant("only an input can be bound, and {e.value} is computed; for a literal use b.constant")
class _BindingTargetNotInput(ProgramBuildError, ValueError):
    """`bind` or `unbind` is given a computed value."""

    _: KW_ONLY
    value: str = "this value"


@variant("a guard is attached to the op that made a value, and {e.value} is an input")
class _GuardTargetNotOperationOutput(ProgramBuildError, ValueError):
    """`guard` is given an input."""

    _: KW_ONLY
    value: str = "this value"


@variant("input {e.input!r} is bound already; unbind it first")
class _DuplicateBinding(ProgramBuildError, ValueError):
    """`bind` is given an input that is bound already."""

    _: KW_ONLY
    input: str = ""


@variant("the builder would hold more than its max_values of {e.limit}")
class _TooManyValues(ProgramBuildError, OverflowError):
    """An input, op or import would pass `max_values`."""

    _: KW_ONLY
    limit: int | None = None


@variant("the operand count of {e.op} is {e.expected}, but it was given {e.actual}")
class _Arity(ProgramBuildError, TypeError):
    """The number of operands is wrong."""

    expected: int
    actual: int
    _: KW_ONLY
    op: str = "the op"


@variant("{e.op}({e.operands}): {e.source.message}")
class _Metadata(ProgramBuildError, TypeError, ValueError):
    """Inference fails; `source` is an `InferenceError`."""

    source: InferenceError
    _: KW_ONLY
    op: str = "op"
    operands: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.source, IndexError):
            self.__class__ = _IndexMetadata


class _IndexMetadata(_Metadata, IndexError):
    """`Metadata` for a bad index or axis, which `except IndexError` catches as in NumPy."""

    __module__, __qualname__ = _Metadata.__module__, _Metadata.__qualname__


_IndexMetadata.__name__ = _Metadata.__name__


@variant("the result count of {e.op} is {e.expected}, but its inference gave {e.actual}")
class _OutputMetadataCount(ProgramBuildError, TypeError):
    """Inference gives another number of results than the op declares."""

    expected: int
    actual: int
    _: KW_ONLY
    op: str = "the op"


@variant("{e.family} does not declare its effects; a pure op declares an empty list")
class _UndeclaredExtensionEffects(ProgramBuildError, TypeError):
    """An extension op does not declare its effects."""

    family: str


@variant("{e.family} does not declare its aliases; declare one for each result, as Alias.fresh(0)")
class _UndeclaredExtensionAliases(ProgramBuildError, TypeError):
    """An extension op does not declare its aliases."""

    family: str


@variant("{e.family} declares a malformed resource: {e.source.message}")
class _InvalidEffectResource(ProgramBuildError, ValueError):
    """An extension op's declarations name a malformed resource; `family` is the op's."""

    family: str
    source: EffectResourceError


@variant(
    "{e.op} declares an alias with output {e.output} and input {e.input}, "
    "but its result count is {e.output_count} and its operand count is {e.input_count}"
)
class _AliasOutOfBounds(ProgramBuildError, IndexError):
    """An alias names a result or operand that the op lacks; `input` may be None."""

    output: int
    output_count: int
    input: int | None
    input_count: int
    _: KW_ONLY
    op: str = "the op"


@variant(
    "{e.dtype} has no identity, so a program cannot carry it ({e.site}); "
    "give DType.external an identity such as 'pkg.name.v1'"
)
class _ExternalScalarWithoutIdentity(ProgramBuildError, TypeError):
    """An external scalar with no identity reaches an input, a result or a core op."""

    dtype: DType
    site: str


@variant(
    "{e.op} needs exactly one alias for each result: its result count is {e.expected}, "
    "but its aliases name the results {e.named}"
)
class _AliasCoverage(ProgramBuildError, ValueError):
    """A result has no alias or two; `actual` counts the distinct results named."""

    expected: int
    actual: int
    _: KW_ONLY
    op: str = "the op"
    named: list[int] | None = None


@variant("{e.op} is not a valid op: {e.reason}")
class _InvalidOp(ProgramBuildError, TypeError):
    """An extension op's family, counts, attributes or declarations are malformed."""

    op: str
    reason: str


@variant("builder {e.name!r} is frozen; import its program into a new builder to go on")
class _Frozen(ProgramBuildError, RuntimeError):
    """A frozen builder is asked to change."""

    name: str


@variant(
    "{e.function} records into a builder, but was given no value and no builder is current; "
    "call it inside `with builder:`, or use NumPy or JAX to compute on arrays"
)
class _NoCurrentBuilder(ProgramBuildError, RuntimeError):
    """A function with no value among its operands is called outside `with builder:`."""

    function: str


@variant("{e.function} cannot be called while a body is open; call it before the control flow")
class _BodyOpen(ProgramBuildError, RuntimeError):
    """An input is added, bound or unbound, or the builder frozen, within a body."""

    function: str


@variant("there is an input named {e.name!r} already; choose another name, or an import prefix")
class _DuplicateInput(ProgramBuildError, ValueError):
    """An input's name is taken."""

    name: str


@variant(
    "the builder has a dimension named {e.name!r} already; "
    "import with a prefix, or map an input that has this dimension"
)
class _DuplicateDimension(ProgramBuildError, ValueError):
    """An import would add a dimension whose name is taken."""

    name: str


@variant(
    "dimension {e.name!r} has max={e.expected}, but is used here with max={e.actual}; "
    "give the bound where the name first appears"
)
class _ConflictingBound(ProgramBuildError, ValueError):
    """One dimension is given two bounds."""

    name: str
    expected: str
    actual: str


@variant("input {e.input!r} is not bound")
class _NotBound(ProgramBuildError, ValueError):
    """`unbind` is given an input with no binding."""

    input: str


@variant("the guard {e.guard} is false for every size")
class _GuardRefuted(ProgramBuildError, ValueError):
    """A guard that is attached or copied is false for all sizes."""

    guard: Guard


@variant("{e.value} has no contents until the program runs, so it cannot be used in {e.use}")
class _NotConcrete(ProgramBuildError, TypeError):
    """A value is used as a Python number, or given to a function of NumPy's."""

    value: str
    use: str
    _: KW_ONLY
    fix: str = ""
