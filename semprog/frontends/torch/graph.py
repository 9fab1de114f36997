"""Walks an FX graph, and adds the translation of each node to a builder."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from torch.fx import GraphModule, map_arg

from semprog._cache import Cache
from semprog.errors import FrontendError
from semprog.errors.base import describe
from semprog.frontends.control.recording import call
from semprog.frontends.torch.families import translation_for
from semprog.frontends.torch.node import Node
from semprog.frontends.torch.origins import Module, location_of, modules_of, relative_scope
from semprog.frontends.torch.sizes import Sizes, symbols
from semprog.frontends.torch.table import name_of
from semprog.frontends.torch.tensors import NUMBER, dtype_of
from semprog.ir import Builder, Program, Value
from semprog.ir.calls import call_scope
from semprog.ir.internal import table_of
from semprog.ir.nests import flatten
from semprog.ir.regions import add_call, record_callee
from semprog.types import Guard, TensorType
from semprog.types.dims import cuts

_IMPLIED = frozenset({"dtype", "device", "layout", "memory_format", "non_blocking", "pin_memory"})
"""ATen's keywords that the result's type states, or that are only about memory."""
_ASSERTION = "aten._assert_scalar.default"
_BODIES = 256


def _is_operation(node: Any) -> bool:
    """Whether a node needs a translation. A number that no op finds is a formula of others."""
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    if hasattr(node.target, "_schema"):
        return not name_of(node.target).startswith("aten.sym_")
    return not isinstance(node.meta.get("val"), NUMBER)


def unknown_ops(root: GraphModule) -> dict[str, Any]:
    """Each op that has no translation, in a graph or its bodies, with a node that uses it."""
    graphs = [module.graph for module in root.modules() if isinstance(module, GraphModule)]
    nodes = [node for graph in graphs for node in graph.nodes if _is_operation(node)]
    unknown = {name_of(x.target): x for x in nodes if not translation_for(x.target)}
    return {name: node for name, node in unknown.items() if name != _ASSERTION}


def _examples(node: Any) -> list[Any]:
    """The results as PyTorch traced them."""
    traced = node.meta.get("val")
    return list(traced) if isinstance(traced, list | tuple) else [] if traced is None else [traced]


@dataclass
class Walk:
    """The import of one graph."""

    builder: Builder
    sizes: Sizes
    calls: bool
    known: dict[Any, Any] = field(default_factory=dict)
    bodies: Cache[object, Program] = field(default_factory=lambda: Cache(_BODIES))
    enclosing: tuple[Module, ...] = ()
    """The modules that the scope of the open body already stands for."""

    def run(self, module: GraphModule, operands: Sequence[Any]) -> list[Any]:
        """Adds a graph's nodes, and gives its outputs."""
        graph = module.graph
        self.known.update(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in graph.find_nodes(op="get_attr"):
            self.known[node] = operator.attrgetter(node.target)(module)
        self._add_all([x for x in graph.nodes if _is_operation(x)])
        outputs = map_arg(graph.output_node().args[0], self._argument)
        return list(outputs) if isinstance(outputs, list | tuple) else [outputs]

    def body(self, node: Node, module: GraphModule, *operands: Any) -> list[Any]:
        """Adds a graph that a node holds to the body that is being recorded."""
        sizes = self.sizes.inner()
        for formal, x in zip(module.graph.find_nodes(op="placeholder"), operands, strict=True):
            if isinstance(x, Value):
                sizes.define(formal.meta.get("val"), x)
        enclosing = tuple(modules_of(node.source))
        return replace(self, sizes=sizes, known={}, enclosing=enclosing).run(module, operands)

    def _argument(self, node: Any) -> Any:
        if isinstance(example := node.meta.get("val"), NUMBER):
            return self.sizes.number(example)
        if node.target is operator.getitem:
            x = self._argument(node.args[0])[node.args[1]]
        else:
            x = self.known[node]
        if isinstance(x, Value) and cuts(x.shape):  # An assertion may since have equated a cut.
            return self.sizes.fitted(x, self._type(example).shape)
        return x

    def _add_all(self, nodes: Sequence[Any]) -> None:
        for module, group in groupby(nodes, self._next_module if self.calls else lambda _: None):
            members = list(group)
            if module and not any(map(self._finds_sizes, members)):
                self._add_call(module, members)
                continue
            for node in members:
                with self._within(node):
                    self._add(node)

    def _next_module(self, node: Any) -> Module | None:
        modules, depth = modules_of(node), len(self.enclosing)
        return modules[depth] if len(modules) > depth else None

    def _finds_sizes(self, node: Any) -> bool:
        """Whether a node defines a symbol, which could then not be seen outside a call."""
        sizes = [size for x in _examples(node) for size in getattr(x, "shape", [x])]
        return any(s.name not in self.sizes.extents for size in sizes for s in symbols(size))

    def _add_call(self, module: Module, nodes: Sequence[Any]) -> None:
        """Adds a submodule's nodes as a call, whose operands are the values that they capture."""
        inner = replace(self, sizes=self.sizes.inner(), enclosing=(*self.enclosing, module))
        members, table = set(nodes), table_of(self.builder)
        leaving = [node for node in nodes if not members.issuperset(_readers(node))]
        nests = []

        def record() -> list[Value]:
            inner._add_all(nodes)  # noqa: SLF001
            results, nest = flatten([self.known[node] for node in leaving])
            nests.append(nest)
            return results

        with table.scoped(self._scope(module)), table.scoped(call_scope(table, module.label)):
            callee = record_callee(self.builder, [], record, self.bodies)
            results = add_call(self.builder, callee, [], label=module.label)
        self.known.update(zip(leaving, nests[0].build(results), strict=True))

    def _scope(self, module: Module) -> str:
        return relative_scope(module.path, self.enclosing[-1].path if self.enclosing else "")

    @contextmanager
    def _within(self, node: Any) -> Iterator[None]:
        with ExitStack() as stack:
            if modules := modules_of(node):
                stack.enter_context(table_of(self.builder).scoped(self._scope(modules[-1])))
            if location := location_of(node):
                stack.enter_context(self.builder.located(location))
            yield

    def _add(self, source: Any) -> None:
        if name_of(source.target) == _ASSERTION:
            self.sizes.assume(map_arg(source.args[0], lambda x: x.meta.get("val")))
            return
        examples, translation = _examples(source), translation_for(source.target)
        assert translation is not None
        node = Node(self, source, [self._type(x) for x in examples if x is not None])
        args, kwargs = map_arg(_complete_arguments(source), self._argument)
        given = call(f"the translation of {node.name}", translation, node, *args, **kwargs)
        results = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        is_single = not isinstance(source.meta.get("val"), list | tuple)
        if len(results) != len(examples):
            raise _wrong(node, results)
        for position, (example, y) in enumerate(zip(examples, results, strict=True)):
            if y is not None or (example is not None and (is_single or node.wants(position))):
                results[position] = self._checked(node, example, y, results)
        self.known[source] = results[0] if is_single and results else results

    def _type(self, example: Any) -> TensorType:
        sizes = getattr(example, "shape", ())
        shape = [None if self.sizes.is_new(x) else self.sizes.extent(x) for x in sizes]
        return TensorType(dtype_of(example), shape)

    def _checked(self, node: Node, example: Any, y: Any, results: Sequence[Any]) -> Value:
        """A result, in the very type that PyTorch inferred."""
        expected = self._type(example)
        if not isinstance(y, Value) or (y.dtype, y.ndim) != (expected.dtype, expected.ndim):
            raise _wrong(node, results)
        stated = [pair for pair in zip(expected.shape, y.shape, strict=True) if pair[0] is not None]
        if any(a != b and Guard(a, "==", b).decide() is False for a, b in stated):
            raise _wrong(node, results)
        self.sizes.define(example, y)
        return self.sizes.fitted(y, expected.shape)


def _readers(node: Any) -> Iterator[Any]:
    """The nodes that need a node's values, and not just their sizes."""
    for user in node.users:
        if user.target is operator.getitem:
            yield from _readers(user)
        elif user.op == "output" or _is_operation(user):
            yield user


def _complete_arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """Every argument of a node's schema, by position unless it can only be a keyword."""
    if (schema := getattr(node.target, "_schema", None)) is None:
        return list(node.args), dict(node.kwargs)
    args, kwargs = list(node.args), {}
    is_built_in = node.target.namespace in ("aten", "prims")
    for formal in schema.arguments[len(args) :]:
        given = node.kwargs.get(formal.name, formal.default_value)
        if not formal.kwarg_only:
            args.append(given)
        elif not (is_built_in and formal.name in _IMPLIED):
            kwargs[formal.name] = given
    return args, kwargs


def _wrong(node: Node, results: Sequence[Any]) -> FrontendError:
    actual = [str(y.type) if isinstance(y, Value) else describe(y) for y in results]
    expected = ", ".join(map(str, node.result_types))
    return FrontendError.WrongTranslation(node.name, expected, ", ".join(actual) or "nothing")
