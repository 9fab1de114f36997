"""The padding rules that follow from what an op states about its axes, or about its bodies."""

from __future__ import annotations

from typing import Any

import jax

from semprog.backends.jax.padding.operation import Padded, Padding, Varying, fit
from semprog.backends.jax.tracer import lowers_itself
from semprog.ir import ExtensionOp
from semprog.ir.facts import axes_of, flow_of, monoid_of, traits
from semprog.ir.op import extents_of
from semprog.ir.traits import Axes, Monoid, Trait
from semprog.types import Extent


def stated_padding(v: Varying) -> Padding | None:
    """An op can run as it is if it maps or reduces along each axis that varies."""
    op = v.op
    if op.bodies and not flow_of(op).on_elements:
        return None if v.varies(*extents_of(op)) else Padding(_through_bodies, local=True)
    extension = isinstance(op, ExtensionOp)
    if (axes := axes_of(v.node)) is None or (
        extension and (v.node.effects or not lowers_itself(v.node))
    ):
        return None
    labelled = _labelled(v, axes)
    sized = [extent for label, extent in labelled if label is not None and not extension]
    whole = [extent for label, extent in labelled if label is None]
    if v.varies(*whole, *(extent for extent in extents_of(op) if extent not in sized)):
        return None
    reduces = v.varies(*(extent for label, extent in labelled if label in axes.reduced))
    if reduces and monoid_of(op) is None:
        return None
    rearranges = Trait.MOVES_DATA in traits(op) and _permutes(axes)
    local = Trait.ELEMENTWISE in traits(op) or rearranges
    return Padding(_along_axes, local=local, apart=lambda v: not reduces and not whole)


def _labelled(v: Varying, axes: Axes) -> list[tuple[int | None, Extent]]:
    """The label and the extent of each axis, with those of the results last."""
    tensors = zip((*axes.operands, *axes.results), (*v.shapes, *v.result_shapes), strict=True)
    return [pair for labels, shape in tensors for pair in zip(labels, shape, strict=True)]


def _permutes(axes: Axes) -> bool:
    return len({frozenset(labels) for labels in (*axes.operands, *axes.results)}) == 1


def _along_axes(s: Padded, *arrays: jax.Array) -> Any:
    """Gives each label one capacity, and fills what is reduced with the identity."""
    axes, monoid = axes_of(s.node), monoid_of(s.op)
    assert axes is not None
    capacities = {label: s.capacity(e) for label, e in _labelled(s, axes) if label is not None}
    fitted = []
    for x, labels, shape in zip(arrays, axes.operands, s.shapes, strict=True):
        pairs = zip(labels, x.shape, strict=True)
        x = fit(x, [size if label is None else capacities[label] for label, size in pairs])
        if axes.reduced and monoid and monoid is not Monoid.SUM:
            x = s.mask(x, shape, monoid.identity(x.dtype))
        fitted.append(x)
    return s.plain(*fitted)


def _through_bodies(s: Padded, *arrays: jax.Array) -> Any:
    s.run.wanted.update(dict.fromkeys(s.op.bodies[flow_of(s.op).tests :], s.result_shapes))
    return s.plain(*arrays)
