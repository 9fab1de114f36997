"""Chooses which dimensions to pad, and to what sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from semprog.backends.jax.padding.operation import Varying
from semprog.backends.jax.padding.tracer import may_overflow, padding_for
from semprog.errors import ArgumentError, LoweringError, ProgramQueryError
from semprog.errors.argument import as_size, require_type
from semprog.errors.base import blame
from semprog.ir import Operation, Program
from semprog.ir.block import Block
from semprog.ir.call import Call, extents_at_call
from semprog.ir.internal import block_of
from semprog.remarks import Reason, RemarkKind, emit
from semprog.types.dims import dimensions

Buckets: TypeAlias = dict[str, tuple[int, ...]]
"""For each padded dimension, its capacities in ascending order. The last is its bound."""

FIRST_BUCKET, GROWTH = 16, 4


def choose_buckets(program: Program, pad: Any) -> Buckets:
    """What `pad=` asks for, without the dimensions that some op cannot mask."""
    bounds = {d.name or "": d.max for d in block_of(program).dimensions() if isinstance(d.max, int)}
    if isinstance(pad, Mapping):
        asked = dict(pad)
        for name in asked.keys() - bounds.keys():
            require_type(name, str, "each key of pad")
            raise ProgramQueryError.UnknownName("bounded dimension", name, list(bounds))
    else:
        require_type(pad, bool | Iterable, "pad")
        sizes = pad if isinstance(pad, bool) else list(pad)
        # A dimension that a binding has hardly ever changes.
        fixed = dimensions(e for name in program.bindings for e in program.input(name).shape)
        asked = {n: sizes for n in bounds if pad is not False and all(d.name != n for d in fixed)}
    buckets = {name: _capacities(sizes, bounds[name]) for name, sizes in asked.items()}
    for name, message, operation in _unmaskable(program, buckets):
        del buckets[name]
        emit(
            RemarkKind.MISSED,
            Reason.NOT_PADDED,
            category="lower",
            function=program.name,
            message=f"dimension {name!r} compiles once for each size: {message}",
            operation=operation,
        )
    return buckets


def _capacities(sizes: object, bound: int) -> tuple[int, ...]:
    if sizes is True:
        sizes = [FIRST_BUCKET * GROWTH**power for power in range(16)]
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        raise ArgumentError.WrongType("pad", "True, or sizes, or a dict of them", repr(sizes))
    capacities = {min(as_size(size, "each bucket size"), bound) for size in sizes}
    return tuple(sorted({max(capacity, 1) for capacity in (*capacities, bound)}))


def _unmaskable(program: Program, padded: Buckets) -> Iterator[tuple[str, str, Operation | None]]:
    """The dimensions in `padded` that cannot stay there. The caller removes each as it comes."""
    for name in program.bindings:
        for dim in dimensions(program.input(name).shape):
            if dim.name in padded:
                yield dim.name, f"the binding of {name!r} has it", None
    for block, index, operation, outer in (
        _operations(block_of(program), _own(padded)) if padded else ()
    ):
        node = operation.node
        outer = {name: own for name, own in outer.items() if not own or own & padded.keys()}
        operation = Varying(node, outer)
        large = list(filter(may_overflow, operation.computed_extents()))
        if large or (operation.varying_dims() and padding_for(operation) is None):
            why = (
                f"{large[0]} may not fit in 32 bits" if large else f"{node.op.name} cannot mask it"
            )
            inner = [d.name or "" for d in operation.varying_dims()]
            enough = ([n] for n in inner if padding_for(Varying(node, outer.keys() - {n})))
            for name in inner if large else next(enough, inner):
                for own in outer.get(name, set()) & padded.keys():
                    yield own, why, block.operation(index)


def _own(names: Iterable[str]) -> dict[str, set[str]]:
    return {name: {name} for name in names}


def _operations(
    block: Block, varying: dict[str, set[str]], seen: set[object] | None = None
) -> Iterator[tuple[Block, int, Varying, dict[str, set[str]]]]:
    """Each operation except calls, with the outermost dimensions behind each one that varies."""
    seen = set() if seen is None else seen
    if (key := (block, *((name, *sorted(own)) for name, own in varying.items()))) in seen:
        return
    seen.add(key)
    for index, node in enumerate(block.nodes):
        operation, inner = Varying(node, varying), varying
        if isinstance(node.op, Call):
            extents = extents_at_call(node.op, node.operand_types).items()
            inner = {
                name: {own for d in dimensions([e]) for own in varying.get(d.name or "", ())}
                for name, e in extents
                if operation.varies(e)
            }
        else:
            yield block, index, operation, varying
        for body in node.bodies:
            yield from _operations(body, inner, seen)


def require_maskable(program: Program) -> None:
    """Refuses an op that cannot mask an extent that depends on data, which has no exact form."""
    root = block_of(program)
    for block, index, operation, _ in _operations(root, {}) if root.cut_count else ():
        if (dims := operation.varying_dims()) and padding_for(operation) is None:
            raise blame(
                LoweringError.NotMaskable(operation.op.name, str(dims[0])), block.locs[index]
            )
