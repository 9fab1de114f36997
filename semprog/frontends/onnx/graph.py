"""The walk over a graph, which translates, folds or expands each node.

Each tensor remembers the graph inputs that its elements depend on. When a node needs elements that
are not known at import, those inputs are noted, the node's results are left *blocked*, and the walk
goes on, so that one error can name them all.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from semprog._cache import Cache
from semprog.errors import InferenceError, Location, OnnxError, SemprogError
from semprog.errors.location import join_scopes, scope_of
from semprog.frontends.onnx import families  # noqa: F401
from semprog.frontends.onnx.folding import fold
from semprog.frontends.onnx.functions import by_name, callee_name
from semprog.frontends.onnx.layers import as_layer
from semprog.frontends.onnx.node import NotKnown, OnnxNode
from semprog.frontends.onnx.schemas import (
    Opsets,
    check_dtypes,
    check_form,
    function_body,
    op_name,
    opsets_of,
    schema_of,
    write_attributes,
)
from semprog.frontends.onnx.table import Translation, translation_for
from semprog.frontends.onnx.tensors import Known, Tensor, array_of, value_of
from semprog.ir import Builder, Program, Value
from semprog.ir.calls import call_scope
from semprog.ir.internal import table_of
from semprog.ir.regions import add_call, record_callee


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Sources:
    """One graph input, or those behind some tensors. A set for each tensor would be quadratic."""

    parents: Sequence[Sources] = ()
    name: str | None = None


class Slot(NamedTuple):
    """What a name stands for: a tensor, or None if it is blocked, and the inputs behind it."""

    tensor: Tensor | None
    sources: Sources | None = None


@dataclass(frozen=True)
class Scope:
    """The names of a graph or a function body. None is an optional input that was left out."""

    names: MutableMapping[str, Slot | None]
    opsets: Opsets
    caller: str | None = None
    """The label of the model's node that is being expanded, if any."""


class _Blocked(Exception):
    """A subgraph has a blocked output."""


class Walk:
    """One attempt at translating a model's graph into a builder."""

    def __init__(self, builder: Builder, file: str, model: ModelProto, *, calls: bool) -> None:
        self.builder, self.file, self.calls = builder, file, calls
        self.functions, self.bodies = by_name(model.functions), Cache[object, Program](4096)
        self.needed: set[str] = set()
        """The graph inputs whose elements must be known at import."""
        self.searched: set[Sources] = set()
        self.exiting: dict[int, GraphProto] = {}

    def outputs(self, graph: GraphProto, scope: Scope) -> list[Slot]:
        """Adds a graph's nodes, given a scope that holds its inputs and initializers."""
        if graph.sparse_initializer:
            raise OnnxError.UnsupportedFeature(
                f"graph {graph.name!r}", "it has sparse initializers"
            )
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
            if scope.caller:
                self.add_node(proto, f"{proto.op_type} in the body of {scope.caller}", scope)
                continue
            name = proto.name or f"{proto.op_type}_{number}"
            label = f"{proto.op_type} node {name!r}"
            place, path = Location(f"{self.file}#{name}", number), str(name).split("/")[:-1]
            within = join_scopes(scope_of(table.here()), *path)
            with table.scoped(within), self.builder.located(place), _blaming(label):
                self.add_node(proto, label, scope)

    def add_node(self, proto: NodeProto, label: str, scope: Scope) -> None:
        for name in filter(None, proto.input):
            if name not in scope.names:
                raise OnnxError.InvalidNode(label, f"nothing before it defines its input {name!r}")
        slots = [scope.names[name] if name else None for name in proto.input]
        if function := self.functions.get(callee_name(proto)):
            body = partial(self.function, proto, function, scope.opsets)
            results = self.call(proto.op_type, {}, slots, body)
        else:
            results = self.operator(proto, label, slots, scope)
        for name, result in zip(proto.output, results, strict=False):
            if name in _own(scope.names):
                raise OnnxError.InvalidNode(label, f"{name!r} is defined already")
            if name:
                scope.names[name] = result

    def operator(
        self, proto: NodeProto, label: str, slots: Sequence[Slot | None], scope: Scope
    ) -> list[Slot]:
        """The results of one of ONNX's own ops."""
        if (schema := schema_of(proto, scope.opsets)) is None:
            raise OnnxError.UnsupportedOps((op_name(proto),))
        captured: list[Slot] = []
        run = partial(self.run, scope, captured)
        node = OnnxNode(proto, schema, label, self.builder, run, self.exiting)
        check_form(node)
        if not scope.caller:
            check_dtypes(node, _tensors(slots))

        def results(slots: Sequence[Slot | None]) -> list[Slot]:
            if not (translation := translation_for(op_name(proto), node.version)):
                return self.expand(node, slots, scope)
            tensors = self.translate(node, translation, slots)
            sources = None if node.op_type in ("Shape", "Size") else _sources([*slots, *captured])
            return [Slot(t) if isinstance(t, Known) else Slot(t, sources) for t in tensors]

        x = _tensors([*slots, None])[0]
        if self.calls and isinstance(x, Value) and (layer := as_layer(node, x.ndim)):
            return self.call(*layer, slots, results)
        return results(slots)

    def function(
        self, call: NodeProto, function: FunctionProto, opsets: Opsets, slots: Sequence[Slot | None]
    ) -> list[Slot]:
        """Adds the nodes of one of the model's functions."""
        body = FunctionProto()
        body.CopyFrom(function)
        write_attributes(body, {attribute.name: attribute for attribute in call.attribute})
        names = dict.fromkeys(body.input) | dict(zip(body.input, slots, strict=False))
        self.add_nodes(body.node, Scope(names, {**opsets, **opsets_of(body.opset_import)}))
        if missing := [name for name in body.output if names.get(name) is None]:
            raise OnnxError.InvalidModel(f"nothing defines {missing[0]!r} in {body.name!r}")
        return [names[name] or Slot(None) for name in body.output]

    def call(
        self,
        label: str,
        options: dict[str, Any],
        slots: Sequence[Slot | None],
        body: Callable[[Sequence[Slot | None]], list[Slot]],
    ) -> list[Slot]:
        """Adds what `body` adds as a call. Only values pass through it; what is known stays so."""
        operands, table = _values(slots), table_of(self.builder)
        if not operands:
            return body(slots)
        results: list[Slot] = []

        def record(*parameters: Value) -> list[Value]:
            results.extend(body(_with_values(slots, parameters)))
            return _values(results)

        with table.scoped(call_scope(table, label)):
            callee = record_callee(self.builder, [x.type for x in operands], record, self.bodies)
            keywords = tuple(sorted(options.items()))
            given = add_call(self.builder, callee, operands, label=label, keywords=keywords)
        return _with_values(results, given)

    def run(
        self, outer: Scope, captured: list[Slot], graph: GraphProto, inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """Adds a subgraph, and notes its outputs in `captured`."""
        if len(inputs) != len(graph.input):
            raise OnnxError.InvalidModel(f"graph {graph.name!r} must take {len(inputs)} inputs")
        own: dict[str, Slot | None] = {
            tensor.name: Slot(Known.of(array_of(tensor, f"initializer {tensor.name!r}")))
            for tensor in graph.initializer
        }
        own |= {formal.name: Slot(x) for formal, x in zip(graph.input, inputs, strict=True)}
        slots = self.outputs(graph, replace(outer, names=ChainMap(own, outer.names)))
        captured += slots
        if _any_blocked(slots):
            raise _Blocked
        return [slot.tensor for slot in slots if slot.tensor is not None]

    def expand(self, node: OnnxNode, slots: Sequence[Slot | None], scope: Scope) -> list[Slot]:
        """Adds the nodes of the function that defines an op. Some functions depend on types."""
        if _any_blocked(slots) and not node.schema.has_function:  # type: ignore[attr-defined]
            return [Slot(None, _sources(slots))] * node.output_count
        body = function_body(node, _tensors(slots))
        names = dict.fromkeys(body.input) | dict(zip(body.input, slots, strict=False))
        opsets = {**scope.opsets, **opsets_of(body.opset_import)}
        self.add_nodes(body.node, Scope(names, opsets, scope.caller or node.label))
        results = [names.get(name) for name in body.output]
        _require_outputs(node, results)
        return [result or Slot(None) for result in results]

    def translate(
        self, node: OnnxNode, translation: Translation, slots: Sequence[Slot | None]
    ) -> Sequence[Tensor | None]:
        """A node's results, which are all None if it is blocked."""
        blocked = [None] * node.output_count
        unknown = [
            (position, slot)
            for position, slot in enumerate(slots)
            if slot and not _is_known_enough(slot.tensor, position, translation)
        ]
        for position, slot in unknown:
            name = node.schema.inputs[position].name
            self.need(node, slot, f"its input {name!r} is not known until the model runs")
        if unknown or _any_blocked(slots):
            return blocked
        operands: Sequence[Any] = _tensors(slots)
        call = partial(_call, node, translation)
        known = node.op_type not in _NEVER_FOLDED and not any(
            isinstance(x, Value) for x in operands
        )
        if known and (folded := fold(node, operands, call)) is not None:
            return folded
        try:
            return call(self.builder, operands)
        except NotKnown as unknown_input:
            self.need(node, slots[unknown_input.position], unknown_input.reason)
        except _Blocked:
            pass
        return blocked

    def need(self, node: OnnxNode, slot: Slot | None, reason: str) -> None:
        """Notes the inputs that would make a tensor known, or refuses if there are none."""
        if slot is None or (not slot.sources and slot.tensor is not None):
            node.refuse(reason)
        pending = [slot.sources] if slot.sources else []
        while pending:
            if (sources := pending.pop()) not in self.searched:
                self.searched.add(sources)
                pending += sources.parents
                if sources.name is not None:
                    self.needed.add(sources.name)


_NEVER_FOLDED = frozenset({"Constant", "Identity", "If", "Loop", "Scan", "Shape", "Size"})
"""Ops that give known results themselves, or that use values of an outer graph."""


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


def _tensors(slots: Iterable[Slot | None]) -> list[Tensor | None]:
    return [slot.tensor if slot else None for slot in slots]


def _values(slots: Iterable[Slot | None]) -> list[Value]:
    return [x for x in _tensors(slots) if isinstance(x, Value)]


def _with_values(slots: Iterable[Any], values: Iterable[Value]) -> list[Any]:
    given = iter(values)
    return [slot._replace(tensor=next(given)) if _values([slot]) else slot for slot in slots]


def _sources(slots: Iterable[Slot | None]) -> Sources | None:
    parents = [slot.sources for slot in slots if slot and slot.sources]
    return Sources(parents) if parents else None


def _any_blocked(slots: Iterable[Slot | None]) -> bool:
    return any(slot and slot.tensor is None for slot in slots)


def _is_known_enough(tensor: Tensor | None, position: int, translation: Translation) -> bool:
    if position in translation.static:
        return isinstance(tensor, Known) and not tensor.symbolic
    return position not in translation.extents or isinstance(tensor, Known)


def _call(
    node: OnnxNode, translation: Translation, builder: Builder, operands: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Runs a translation, with each input in the form that it asks for."""

    def argument(position: int, operand: Tensor | None) -> object:
        if isinstance(operand, Known) and position in (*translation.static, *translation.extents):
            return operand.array
        return operand if operand is None or translation.raw else value_of(operand)

    node.builder, node.input_dtypes = builder, [x.dtype for x in operands if x is not None]
    given = translation.function(node, *(argument(*item) for item in enumerate(operands)))
    results = [given] if isinstance(given, Tensor) else list(given)
    if node.unread:
        node.refuse(f"the attribute {min(node.unread)!r} is not supported")
    _require_outputs(node, results)
    return results[: node.output_count]


def _require_outputs(node: OnnxNode, results: Sequence[object]) -> None:
    for position in filter(node.wants, range(node.output_count)):
        if position >= len(results) or results[position] is None:
            node.refuse(f"it gives no output {position} with these inputs and attributes")
