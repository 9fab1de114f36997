"""Nodes: an op together with everything that inference found for given operand types.

A program stores one reference to a node for each operation. Inference is memoised, so a long
program holds few distinct nodes, and copying an operation to equal types infers nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from semprog._cache import Cache
from semprog._threads import cached_property
from semprog.errors import ArgumentError, InferenceError, ProgramBuildError, SemprogError
from semprog.errors.base import describe
from semprog.ir import extension
from semprog.ir.arrays import is_array
from semprog.ir.attributes import leaves
from semprog.ir.constraints import Constraints
from semprog.ir.effects import Alias, Effect
from semprog.ir.extension import ExtensionOp
from semprog.ir.intrinsics import SMALL_BYTES, Constant, DynamicTruncate
from semprog.ir.op import DERIVED, CoreOp, Op, state_of
from semprog.types import Dim, DType, Extent, Guard, TensorType
from semprog.types.dims import (
    all_ints,
    checkable,
    cuts,
    dimensions,
    divisor_guards,
    strongest,
    tidied,
)
from semprog.types.tensor import write_types

if TYPE_CHECKING:
    from semprog.ir.block import Block

NODES = Cache[object, "Node"](8192)
"""The node of each op's key and operand types."""


@dataclass(eq=False)
class Node:
    """A checked use of an op. It is shared, and never changes."""

    op: Op
    operand_types: tuple[TensorType, ...]
    result_types: tuple[TensorType, ...]
    guards: tuple[Guard, ...]
    effects: tuple[Effect, ...]
    aliases: tuple[Alias, ...]
    identity: object = None
    """For an op with effects, a token that its copies share."""
    dims: tuple[Dim, ...] = ()
    """The dimensions that the operation mentions and its operands do not."""
    cuts: tuple[Dim, ...] = ()
    """Likewise the cuts that are made before it."""
    defines: tuple[Dim, ...] = ()
    """The cuts whose sizes it finds."""

    def __post_init__(self) -> None:
        self.is_plain = not (self.dims or self.cuts or self.defines)
        """Whether it adds nothing to a table but its row."""
        bodies = self.op.bodies
        self.bodies: tuple[Block, ...] = tuple([b._block for b in bodies]) if bodies else ()
        self.is_call: bool = bool(bodies) and self.op._flow.closed  # type: ignore[attr-defined]

    @cached_property
    def digest(self) -> bytes:
        """A hash of all that is structure."""
        guards = sorted(str(guard) for guard in self.guards)
        effects = tuple(sorted(self.effects, key=ascii))  # An op may declare them as a set.
        aliases = tuple(sorted(self.aliases, key=lambda alias: alias.output))
        parts = (self.op.name, self.op._cached_text, self.result_types, guards, effects, aliases)
        # What `repr` escapes depends on Python's version of Unicode.
        return hashlib.sha256(ascii(parts).encode()).digest()

    @cached_property
    def computation(self) -> tuple[object, ...]:
        """Equal for two nodes only if they compute the same from the same operands."""
        state = tuple(map(id, state_of(self.op)))
        inner = tuple(body.objects for body in self.bodies)
        return self.op._cached_key, state, inner if any(inner) else ()

    def __getstate__(self) -> dict[str, object]:
        return {name: item for name, item in vars(self).items() if name != "computation"}

    def guarded(self, guards: Iterable[Guard]) -> Node:
        """The node with further guards. Those that are proved add nothing."""
        held = dict.fromkeys(self.guards)
        for guard in guards:
            for needed in (*divisor_guards((guard.lhs, guard.rhs)), guard):
                if (answer := needed.decide()) is False:
                    raise ProgramBuildError.GuardRefuted(needed)
                if answer:
                    continue
                if (kept := checkable(needed)) is None:
                    cause = InferenceError.Unprovable("a guard must hold", needed)
                    raise metadata_error(cause, self.op.name, self.operand_types)
                held.setdefault(tidied(kept))
        if not (added := list(held)[len(self.guards) :]):
            return self
        dims = {**dict.fromkeys(self.dims), **dimensions(_sides(added))}
        return replace(self, guards=tuple(held), dims=tuple(dims))


def path_of(node: Node) -> tuple[object, ...]:
    """An effect's identity as a path: the calls that were inlined around it, and then its own."""
    return node.identity if isinstance(node.identity, tuple) else (node.identity,)


@dataclass(frozen=True, eq=False)
class Renaming:
    """The identity of an outlined call. It says what each effect in the body was before."""

    paths: dict[tuple[object, ...], tuple[object, ...]]


def identity_of(node: Node, calls: tuple[object, ...]) -> tuple[object, ...]:
    """An effect's identity when these calls lead to it. Inlining and outlining keep that."""
    path = (*calls, *path_of(node))
    for at in reversed(range(len(path))):
        if isinstance(call := path[at], Renaming):
            path = path[:at] + call.paths.get(path[at + 1 :], path[at:])
    return path


def make_node(op: Op, types: tuple[TensorType, ...]) -> Node:
    """Checks `op` on operands of these types, in the order that `spec/errors.md` gives."""
    if op.bodies or not _is_small(op):
        return _check(op, types)
    if (node := NODES.get(key := (op._cached_key, types))) is None:
        return NODES.put(key, _check(op, types))
    if isinstance(op, CoreOp):
        return node
    return replace(node, op=op, identity=object() if node.effects else None)


def float_node(number: float, dtype: DType) -> Node | None:
    """The node of a scalar constant, made without inference; None if it might not fit the dtype."""
    if dtype.kind != "float" or not abs(number) < 2**15:
        return None
    op = object.__new__(Constant)
    op.__dict__["value"] = np.ndarray(
        (), dtype.storage, np.float64(number).astype(dtype.storage).tobytes()
    )
    return Node(op, (), _scalar(dtype.name), (), (), _fresh(1))


@cache
def _scalar(dtype: str) -> tuple[TensorType]:
    return (TensorType(dtype, ()),)


def _is_small(op: Op) -> bool:
    """Whether an op holds nothing but its attributes, and few bytes in those."""
    if isinstance(op, CoreOp):
        return op.value.nbytes <= SMALL_BYTES if isinstance(op, Constant) else not op._has_state
    arrays = filter(is_array, leaves(tuple(op.attributes.values())))
    stateless = not state_of(op) and vars(op).keys() <= {*op.attributes, *DERIVED}
    return stateless and sum(array.nbytes for array in arrays) <= SMALL_BYTES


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


def require_identity(dtype: DType, place: str) -> None:
    """A program carries no external scalar that lacks an identity."""
    if dtype.kind == "external" and dtype.identity is None:
        raise ProgramBuildError.ExternalScalarWithoutIdentity(dtype, place)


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
        aliases = _fresh(len(results))
    elif op.result_count is None:
        extension.check_aliases(op, aliases, len(types), len(results))
    symbolic: list[Extent] = [*op._extents]
    for position, result in enumerate(results):
        if result.dtype.kind == "external":
            require_identity(result.dtype, f"result {position} of {op.name}")
        if not all_ints(result.shape):
            symbolic += result.shape
    node = Node(op, types, results, (), effects, aliases, object() if effects else None)
    return _with_dimensions(node, symbolic, c.guards) if symbolic or c.guards or op.bodies else node


@lru_cache(maxsize=16)
def _fresh(count: int) -> tuple[Alias, ...]:
    return tuple(map(Alias.fresh, range(count)))


def _with_dimensions(node: Node, extents: list[Any], needed: Iterable[Guard]) -> Node:
    """The node with its guards, and with what it names. A cut made in a body stays in that body."""
    op = node.op
    bodies = () if node.is_call else node.bodies
    guards = dict.fromkeys([*strongest(needed), *(g for body in bodies for g in body.guards)])
    for escaping in cuts(extent for type in node.result_types for extent in type.shape):
        if any(body.cuts.get(escaping) for body in bodies):
            cause = InferenceError.InvalidAttribute(
                f"{escaping} is made in a body, and cannot leave it"
            )
            raise metadata_error(cause, op.name, node.operand_types)
    inner = [dim for body in bodies for dim in body.dimensions()]
    outer = [cut for body in bodies for cut, is_own in body.cuts.items() if not is_own]
    named = [*op._extents, *inner, *_sides(guards), *extents, *outer]
    defines = cuts([node.result_types[0].shape[op.axis]] if isinstance(op, DynamicTruncate) else ())
    given = [extent for type in node.operand_types for extent in type.shape]
    if node.is_call:
        defines = {cut: None for cut in cuts(extents) if cut not in cuts([*given, *op._extents])}
    known = dimensions(given) | cuts(given) | defines
    dims, earlier = (tuple(d for d in find(named) if d not in known) for find in (dimensions, cuts))
    return replace(node, guards=tuple(guards), dims=dims, cuts=earlier, defines=tuple(defines))


def _declarations(op: Op, operands: int) -> tuple[tuple[Effect, ...], tuple[Alias, ...] | None]:
    if not isinstance(op, ExtensionOp):
        return tuple(
            dict.fromkeys(e for b in op.bodies for e in b._block.effects)
        ) if op.bodies else (), None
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
    for guard in divisor_guards(op._extents) if op._extents else ():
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
    dtypes = [x for x in vars(op).values() if isinstance(x, DType)]
    for dtype in dtypes if op.bodies else dtypes + [type.dtype for type in types]:
        if dtype.kind == "external":
            require_identity(dtype, f"core op {op.name}")
            raise InferenceError.UnsupportedDType("built in, for a core op", dtype)


def leaving_cuts(op: Op) -> list[Dim]:
    """The cuts that a call's body makes and its outputs have. The call makes a new one for each."""
    blocks = [body._block for body in op.bodies if body._block.cuts]
    return list(cuts(e for block in blocks for y in block.outputs for e in block.types[y].shape))
