"""The walk over a graph, which translates, folds or expands each node.

Each tensor remembers the graph inputs that its elements depend on. When a node needs elements that
are not known at import, those inputs are noted, the node's results are left *blocked*, and the walk
goes on, so that one error can name them all.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from semprog._cache import Cache
from semprog.errors import InferenceError, Location, OnnxError, SemprogError
from semprog.errors.location import join_scopes, scope_of
from semprog.frontends.onnx import families  # noqa: F401
from semprog.frontends.onnx.demands import Demands
from semprog.frontends.onnx.folding import fold
from semprog.frontends.onnx.functions import body_at, by_name, callee_name
from semprog.frontends.onnx.interface import Interface
from semprog.frontends.onnx.layers import as_layer
from semprog.frontends.onnx.node import NotKnown, OnnxNode
from semprog.frontends.onnx.random import Keys
from semprog.frontends.onnx.schemas import (
    check_dtypes,
    check_form,
    function_body,
    has_body,
    op_name,
    opsets_of,
    schema_of,
)
from semprog.frontends.onnx.site import Blocked, Site
from semprog.frontends.onnx.sizes import Found, Sizes
from semprog.frontends.onnx.slots import (
    Scope,
    Slot,
    Slots,
    any_blocked,
    sources_of,
    tensors_of,
    values_of,
    with_values,
)
from semprog.frontends.onnx.table import REGISTERED, Translation, translation_for
from semprog.frontends.onnx.tensors import Known, Tensor
from semprog.frontends.onnx.weights import Weights
from semprog.ir import Builder, Program, Value
from semprog.ir.calls import call_scope
from semprog.ir.internal import block_of, table_of
from semprog.ir.regions import add_call, record_callee
from semprog.types.dims import cuts


class Walk:
    """One attempt at translating a model's graph into a builder."""

    def __init__(
        self,
        builder: Builder,
        file: str,
        model: ModelProto,
        interface: Interface,
        *,
        calls: bool,
        may_cut: bool,
    ) -> None:
        self.builder, self.file, self.calls = builder, file, calls
        self.functions, self.bodies = by_name(model.functions), Cache[object, Program](4096)
        self.sizes, self.keys = Sizes(builder), Keys(builder, model, interface.names)
        self.demands = Demands(self.sizes, interface.initializers, may_cut=may_cut)
        self.weights = Weights(interface.initializers)
        self.lessons: dict[object, Any] = {}
        """What a first try at a body has shown. To try twice at each level would take too long."""

    def outputs(self, graph: GraphProto, scope: Scope) -> list[Slot]:
        """Adds a graph's nodes, given a scope that holds its inputs and initializers."""
        if graph.sparse_initializer:
            raise OnnxError.UnsupportedFeature(
                f"graph {graph.name!r}", "it has sparse initializers"
            )
        self.apply_bounds([formal.name for formal in graph.input], scope)
        self.add_nodes(graph.node, scope)
        slots = []
        for output in graph.output:
            if (slot := scope.names.get(output.name)) is None:
                raise OnnxError.InvalidModel(f"nothing defines the output {output.name!r}")
            slots.append(slot)
        return slots

    def add_nodes(self, nodes: Iterable[NodeProto], scope: Scope) -> None:
        table = table_of(self.builder)
        for number, proto in enumerate(nodes, 1):
            with self.keys.at(number):
                if scope.caller:
                    self.add_node(proto, f"{proto.op_type} in the body of {scope.caller}", scope)
                    continue
                name = proto.name or f"{proto.op_type}_{number}"
                label = f"{proto.op_type} node {name!r}"
                place, path = Location(f"{self.file}#{name}", number), str(name).split("/")[:-1]
                within = join_scopes(scope_of(table.here()), *path)
                with table.scoped(within), self.builder.located(place):
                    with _blaming(label):
                        self.add_node(proto, label, scope)
                    self.apply_bounds(proto.output, scope)

    def add_node(self, proto: NodeProto, label: str, scope: Scope) -> None:
        for name in filter(None, proto.input):
            if name not in scope.names:
                raise OnnxError.InvalidNode(label, f"nothing before it defines its input {name!r}")
        slots = [scope.names[name] if name else None for name in proto.input]
        if function := self.functions.get(callee_name(proto)):
            body = partial(self.function, proto, function, scope)
            results = self.call(callee_name(proto), proto.op_type, {}, slots, body)
        else:
            results = self.operator(_without_omitted(proto, slots), label, slots, scope)
        for name, result in zip(proto.output, results, strict=False):
            if name in _own(scope.names):
                raise OnnxError.InvalidNode(label, f"{name!r} is defined already")
            if name:
                scope.names[name] = result

    def apply_bounds(self, names: Iterable[str], scope: Scope) -> None:
        """Makes extents of those among some new tensors that the user has given a bound."""
        bounds = scope.bounds or {}
        for name in filter(bounds.__contains__, names):
            if slot := scope.names.get(name):
                scope.names[name] = self.demands.bounded(slot, name, bounds[name])

    def operator(self, proto: NodeProto, label: str, slots: Slots, scope: Scope) -> list[Slot]:
        """The results of a node that is no call of the model's own."""
        schema = schema_of(proto, scope.opsets)
        node = OnnxNode(proto, schema, label, site := Site(self, scope, slots))
        if schema:
            check_form(node, schema)
            check_dtypes(node, schema, [] if scope.caller else tensors_of(slots))
        # What a user registers changes the model's own nodes, and not how others are defined.
        registered = None if scope.caller else REGISTERED.get(op_name(proto))

        def results(slots: Slots) -> list[Slot]:
            site.slots = slots
            if not (translation := registered or translation_for(op_name(proto), node.version)):
                return self.expand(node, slots, scope)
            tensors = self.translate(node, translation, slots)
            measures = node.op_type in ("Shape", "Size")
            sources = None if measures else sources_of([*slots, *site.captured])
            return [Slot(t) if isinstance(t, Known) else Slot(t, sources) for t in tensors]

        x = tensors_of([*slots, None])[0]
        is_kept = self.calls and not registered
        layer = as_layer(node, x.ndim) if is_kept and isinstance(x, Value) else None
        given = self.call(None, *layer, slots, results) if layer else results(slots)
        self.weights.note(node, slots, given)
        return given

    def function(
        self, call: NodeProto, function: FunctionProto, outer: Scope, slots: Slots
    ) -> list[Slot]:
        """Adds the nodes of one of the model's functions."""
        body, passed = body_at(call, function)
        if len(slots) > len(body.input) or len(call.output) > len(body.output):
            raise OnnxError.InvalidModel(f"a call of {body.name!r} has too many inputs or outputs")
        names = {own: outer.names[name] for own, name in passed.items() if name in outer.names}
        names |= dict.fromkeys(body.input) | dict(zip(body.input, slots, strict=False))
        self.add_nodes(body.node, Scope(names, {**outer.opsets, **opsets_of(body.opset_import)}))
        if missing := [name for name in body.output if names.get(name) is None]:
            raise OnnxError.InvalidModel(f"nothing defines {missing[0]!r} in {body.name!r}")
        return [names[name] or Slot(None) for name in body.output]

    def call(
        self,
        function: object,
        label: str,
        options: dict[str, Any],
        slots: Slots,
        body: Callable[[Slots], list[Slot]],
    ) -> list[Slot]:
        """Adds what `body` adds, as a call if that is asked for. What is known stays so."""
        operands, table = values_of(slots), table_of(self.builder)
        results: list[Slot] = []

        def record(*parameters: Value) -> list[Value]:
            self.sizes.alias(parameters, operands)
            results.extend(body(with_values(slots, parameters)))
            return values_of(results)

        with table.scoped(call_scope(table, label)):
            if not self.calls or not operands or function in self.lessons:
                return body(slots)
            callee = record_callee(self.builder, [x.type for x in operands], record, self.bodies)
            if block_of(callee.body).cuts and self.leak_cuts(results):
                self.lessons[function] = "inline"
                return body(slots)
            keywords = tuple(sorted(options.items()))
            given = add_call(self.builder, callee, operands, label=label, keywords=keywords)
        self.sizes.alias(given, values_of(results))
        return with_values(results, given)

    def leak_cuts(self, results: Slots) -> bool:
        """Whether what is known of a body's results names a cut that exists only in that body."""
        tensors = tensors_of(results)
        known = (self.sizes.trace(x).elements if isinstance(x, Value) else x for x in tensors)
        named = cuts(extent for x in known if x for extent in x.extents())
        return any(table_of(self.builder).scope.find_cut(str(c.name)) != c for c in named)

    def expand(self, node: OnnxNode, slots: Slots, scope: Scope) -> list[Slot]:
        """Adds the nodes of the function that defines an op. Some functions depend on types."""
        if (schema := node.schema) is None or not has_body(schema):
            raise OnnxError.UnsupportedOps((op_name(node.proto),))
        if any_blocked(slots) and not schema.has_function:  # type: ignore[attr-defined]
            return [Slot(None, sources_of(slots))] * node.output_count
        body = function_body(node, schema, tensors_of(slots))
        names = dict.fromkeys(body.input) | dict(zip(body.input, slots, strict=False))
        opsets = {**scope.opsets, **opsets_of(body.opset_import)}
        self.add_nodes(body.node, Scope(names, opsets, scope.caller or node.label))
        results = [names.get(name) for name in body.output]
        node.require_outputs(results)
        return [result or Slot(None) for result in results]

    def translate(self, node: OnnxNode, how: Translation, slots: Slots) -> Sequence[Tensor | None]:
        """A node's results, which are all None if it is blocked."""
        blocked = [None] * node.output_count
        operands: list[Any] = tensors_of(slots)
        for position, slot in enumerate(slots):
            if slot and position in how.demanded:
                operands[position] = self.demands.operand(node, position, slot, how)
        if any(slot and x is None for slot, x in zip(slots, operands, strict=True)):
            return blocked
        call = partial(node.translate, how)
        known = how.folds and not any(map(_is_computed, operands))
        if known and (folded := fold(node, operands, call)) is not None:
            return folded
        try:
            results = call(self.builder, operands)
        except NotKnown as unknown:
            self.demands.need(node, slots[unknown.position], unknown.reason)
            return blocked
        except Blocked:
            return blocked
        if how.folds:
            self.sizes.note(results, node, tensors_of(slots), call)
        return results


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    """Gives a node's name to whatever goes wrong in its translation."""
    try:
        yield
    except OnnxError:
        raise
    except (SemprogError, ArithmeticError, IndexError, TypeError, ValueError) as cause:
        reason = cause.message if isinstance(cause, SemprogError) else str(cause)
        valid = isinstance(getattr(cause, "source", None), InferenceError.Unprovable)
        refusal = OnnxError.UnsupportedFeature if valid else OnnxError.InvalidNode
        raise refusal(label, reason) from cause


def _own(names: MutableMapping[str, Slot | None]) -> MutableMapping[str, Slot | None]:
    return names.maps[0] if isinstance(names, ChainMap) else names


def _is_computed(x: Tensor | None) -> bool:
    """Whether the program computes a tensor, or any of its elements."""
    if isinstance(x, Known):
        return x.symbolic and any(isinstance(element, Found) for element in x.array.flat)
    return x is not None


def _without_omitted(proto: NodeProto, slots: Slots) -> NodeProto:
    """The node with no name for an input that the call of its function has left out."""
    names = [name if slot else "" for name, slot in zip(proto.input, slots, strict=True)]
    if names == list(proto.input):
        return proto
    copy = NodeProto()
    copy.CopyFrom(proto)
    copy.input[:] = names
    return copy
