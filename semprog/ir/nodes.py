"""Nodes: an op together with everything that inference found for given operand types.

A program stores one reference to a node for each operation. Inference is memoised, so a long
program holds few distinct nodes, and copying an operation to equal types infers nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from semprog._threads import cached_property
from semprog.errors import ArgumentError, InferenceError, ProgramBuildError, SemprogError
from semprog.errors.base import describe
from semprog.ir import extension
from semprog.ir.arrays import is_array
from semprog.ir.attributes import leaves
from semprog.ir.constraints import Constraints
from semprog.ir.effects import Alias, Effect
from semprog.ir.extension import ExtensionOp
from semprog.ir.intrinsics import DynamicTruncate
from semprog.ir.op import DERIVED, CoreOp, Op
from semprog.types import Dim, DType, Extent, Guard, TensorType
from semprog.types.dims import cuts, dimensions, divisor_guards, strongest
from semprog.types.tensor import write_types

CACHE_SIZE = 8192
_CACHED_BYTES = 1024


@dataclass(frozen=True, eq=False)
class Node:
    """A checked use of an op."""

    op: Op
    operand_types: tuple[TensorType, ...]
    result_types: tuple[TensorType, ...]
    guards: tuple[Guard, ...]
    effects: tuple[Effect, ...]
    aliases: tuple[Alias, ...]
    dims: tuple[Dim, ...]
    """The dimensions that the operation mentions and its operands do not."""
    identity: object
    """For an op with effects, a token that its copies share. Otherwise None."""

    cuts: tuple[Dim, ...] = ()
    """Likewise the dimensions that depend on data, with the one that it defines."""

    @property
    def defines(self) -> Dim | None:
        """The dimension that depends on data whose size this operation finds."""
        op = self.op
        extent = self.result_types[0].shape[op.axis] if isinstance(op, DynamicTruncate) else None
        return extent if isinstance(extent, Dim) else None

    @cached_property
    def digest(self) -> bytes:
        """A hash of all that is structure."""
        guards = sorted(str(guard) for guard in self.guards)
        effects = tuple(sorted(self.effects, key=ascii))  # An op may declare them as a set.
        aliases = tuple(sorted(self.aliases, key=lambda alias: alias.output))
        parts = (self.op.name, self.op._spelling, self.result_types, guards, effects, aliases)
        # What `repr` escapes depends on Python's version of Unicode.
        return hashlib.sha256(ascii(parts).encode()).digest()

    @cached_property
    def computation(self) -> tuple[object, ...]:
        """Equal for two nodes only if they compute the same from the same operands."""
        state = tuple(map(id, self.op._state))
        inner = tuple(tuple(map(id, body._python_objects)) for body in self.op.bodies)
        return type(self.op), self.op.name, self.op._spelling, state, inner

    def __getstate__(self) -> dict[str, object]:
        return {name: item for name, item in vars(self).items() if name != "computation"}

    def guarded(self, guards: Iterable[Guard]) -> Node:
        """The node with further guards. Those that are proved add nothing."""
        added = []
        for guard in guards:
            for needed in (*divisor_guards((guard.lhs, guard.rhs)), guard):
                if (answer := needed.decide()) is False:
                    raise ProgramBuildError.GuardRefuted(needed)
                if answer:
                    continue
                if (checkable := needed._checkable()) is None:
                    cause = InferenceError.Unprovable("a guard must hold", needed)
                    raise metadata_error(cause, self.op.name, self.operand_types)
                if checkable not in self.guards and checkable not in added:
                    added.append(checkable._tidied())
        if not added:
            return self
        dims = {**dict.fromkeys(self.dims), **dimensions(_sides(added))}
        return replace(self, guards=(*self.guards, *added), dims=tuple(dims))


_CACHE: dict[tuple[object, ...], Node] = {}


def make_node(op: Op, types: tuple[TensorType, ...]) -> Node:
    """Checks `op` on operands of these types, in the order that `spec/errors.md` gives."""
    if op.bodies or not (isinstance(op, CoreOp) or _is_stateless(op)):
        return _check(op, types)
    key = (type(op), op.name, op._spelling, op._extents, types)  # A spelling shows no bounds.
    node = _CACHE.get(key)
    if node is None:
        node = _check(op, types)
        arrays = filter(is_array, leaves(tuple(op.attributes.values())))
        if sum(array.nbytes for array in arrays) <= _CACHED_BYTES:
            if len(_CACHE) >= CACHE_SIZE:
                _CACHE.clear()
            _CACHE[key] = node
    elif not isinstance(op, CoreOp):
        return replace(node, op=op, identity=object() if node.effects else None)
    return node


def _is_stateless(op: Op) -> bool:
    """Whether an extension op holds nothing but its attributes."""
    return not op._state and vars(op).keys() <= {*op.attributes, *DERIVED}


def as_op(op: object) -> Op:
    """A user's op, checked to be one."""
    if isinstance(op, ExtensionOp):
        return extension.validate(op)
    if not isinstance(op, CoreOp):
        raise ArgumentError.WrongType("the op", "an op instance, such as ops.Add()", describe(op))
    return op


def metadata_error(source: InferenceError, op: str, types: Iterable[object]) -> SemprogError:
    """The error for a failed inference."""
    return ProgramBuildError.Metadata(source, op=op, operands=write_types(types))


def require_identity(dtype: DType, site: str) -> None:
    """A program carries no external scalar that lacks an identity."""
    if dtype.kind == "external" and dtype.identity is None:
        raise ProgramBuildError.ExternalScalarWithoutIdentity(dtype, site)


def _sides(guards: Iterable[Guard]) -> list[Extent]:
    return [side for guard in guards for side in (guard.lhs, guard.rhs)]


def _check(op: Op, types: tuple[TensorType, ...]) -> Node:
    if op.arity is not None and op.arity != len(types):
        raise ProgramBuildError.Arity(op.arity, len(types), op=op.name)
    effects, aliases = _declarations(op, len(types))
    c = Constraints()
    try:
        results = _infer(op, c, types)
    except InferenceError as error:
        raise metadata_error(error, op.name, types) from error
    if op.result_count not in (None, len(results)):
        raise ProgramBuildError.OutputMetadataCount(op.result_count or 0, len(results), op=op.name)
    if aliases is None:
        aliases = tuple(Alias.fresh(output) for output in range(len(results)))
    elif op.result_count is None:
        extension.check_aliases(op, aliases, len(types), len(results))
    for position, result in enumerate(results):
        require_identity(result.dtype, f"result {position} of {op.name}")

    guards = dict.fromkeys([*strongest(c.guards), *(g for body in op.bodies for g in body.guards)])
    inner = [dim for body in op.bodies for dim in body._table.dimensions()]
    extents = [*op._extents, *inner, *_sides(guards), *(e for t in results for e in t.shape)]
    known = dimensions(extent for type in types for extent in type.shape)
    dims = tuple(dim for dim in dimensions(extents) if dim not in known)
    identity = object() if effects else None
    mentioned = _cuts_mentioned(op, extents, types, results)
    return Node(op, types, results, tuple(guards), effects, aliases, dims, identity, mentioned)


def _cuts_mentioned(
    op: Op, extents: list[Extent], types: Iterable[TensorType], results: Iterable[TensorType]
) -> tuple[Dim, ...]:
    """The cuts that an operation needs from before it. One made in a body stays in that body."""
    inner = [entry for body in op.bodies for entry in body._cuts.items()]
    for escaping in cuts(extent for type in results for extent in type.shape):
        if (escaping, True) in inner:
            cause = InferenceError.InvalidAttribute(
                f"{escaping} is made in a body, and cannot leave it"
            )
            raise metadata_error(cause, op.name, types)
    known = cuts(extent for type in types for extent in type.shape)
    found = cuts([*extents, *(cut for cut, is_own in inner if not is_own)])
    return tuple(cut for cut in found if cut not in known or isinstance(op, DynamicTruncate))


def _declarations(op: Op, operands: int) -> tuple[tuple[Effect, ...], tuple[Alias, ...] | None]:
    if not isinstance(op, ExtensionOp):
        return tuple(dict.fromkeys(e for body in op.bodies for e in body._effects)), None
    if (effects := extension.declared(op, "effects", Effect)) is None:
        raise ProgramBuildError.UndeclaredExtensionEffects(op.name)
    if (aliases := extension.declared(op, "aliases", Alias)) is None:
        if op._fresh_by_default:
            return effects, None
        raise ProgramBuildError.UndeclaredExtensionAliases(op.name)
    if op.result_count is not None:
        extension.check_aliases(op, aliases, operands, op.result_count)
    return effects, aliases


def _infer(op: Op, c: Constraints, types: tuple[TensorType, ...]) -> tuple[TensorType, ...]:
    for guard in divisor_guards(op._extents):
        c.relation(None, guard.lhs, ">=", 1, "the divisor of an extent must be positive")
    if isinstance(op, CoreOp):
        _refuse_external_scalars(op, types)
        inferred = op._infer(c, *types)
        return (inferred,) if isinstance(inferred, TensorType) else tuple(inferred)
    assert isinstance(op, ExtensionOp)
    results = extension.infer(op, c, types)
    given = {extent for type in types for extent in type.shape}
    computed = [extent for type in results for extent in type.shape if extent not in given]
    c.extents(None, [guard.lhs - 1 for guard in divisor_guards(computed + _sides(c.guards))])
    c.extents(None, computed)
    return tuple(results)


def _refuse_external_scalars(op: CoreOp, types: tuple[TensorType, ...]) -> None:
    """Core ops do not compute on external scalars, though control flow may carry them."""
    attributes = [x for x in leaves(tuple(op.attributes.values())) if isinstance(x, DType)]
    for dtype in attributes if op.bodies else [*attributes, *(type.dtype for type in types)]:
        require_identity(dtype, f"core op {op.name}")
        if dtype.kind == "external":
            raise InferenceError.UnsupportedDType("built in, for a core op", dtype)
