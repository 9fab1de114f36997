"""Draws a program's flow of data with Graphviz."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import graphviz

from semprog import ops
from semprog._threads import cached_property
from semprog.debug.outline import levels, scopes_in
from semprog.errors import ArgumentError, FileError
from semprog.errors.argument import as_path, checked_call
from semprog.errors.escaping import printable
from semprog.formats.disk import replacing, writing
from semprog.ir import Operation, Program, Value
from semprog.ir.internal import block_of, index_of, signature_of
from semprog.ir.printer import write_attributes
from semprog.ir.program import as_program
from semprog.types.tensor import write_types

_FORMATS = ("dot", "svg", "png", "pdf")
_WIDTH = 60
"""The most characters that a line of attributes or operands takes."""

_FONT = {"fontname": "Helvetica", "fontsize": "10"}
_BOX = {"shape": "box", "style": "rounded,filled", "color": "#94a3b8", "height": "0.3"}
_FILL = {
    "input": "#bfdbfe",
    "bound": "#e9d5ff",
    "output": "#bbf7d0",
    "effect": "#fed7aa",
    "heavy": "#fef08a",
    "plain": "#f8fafc",
    "scope": "#e2e8f0",
}
_HEAVY = (ops.Convolution, ops.DotGeneral)


@dataclass(frozen=True)
class Drawing:
    """A picture of a program, which a notebook shows."""

    dot: str = field(repr=False)
    """The source, in Graphviz's DOT language."""

    @cached_property
    def svg(self) -> str:
        """The picture as SVG. This runs Graphviz's `dot`."""
        return self._render("svg").decode()

    @checked_call
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.dot`, `.svg`, `.png` or `.pdf` file, as the name says, whole or not at all."""
        path = as_path(path)
        if (format := Path(path).suffix.lower().removeprefix(".")) not in _FORMATS:
            expected = f"a name that ends in one of .{', .'.join(_FORMATS)}"
            raise ArgumentError.InvalidValue("the path of a drawing", expected, repr(path))
        data = self._render(format)
        with writing(path), replacing(path) as file:
            file.write(data)

    def _render(self, format: str) -> bytes:
        if format == "dot":
            return self.dot.encode()
        try:
            return bytes(graphviz.pipe("dot", format, self.dot.encode(), quiet=True))
        except graphviz.ExecutableNotFound as error:
            reason = "install Graphviz, whose `dot` program is not on the PATH, or save it as DOT"
            raise FileError.NotSavable(f"the {format} drawing", reason) from error
        except graphviz.CalledProcessError as error:
            raise FileError.NotSavable(f"the {format} drawing", str(error)) from error

    def _repr_svg_(self) -> str:
        return self.svg


def _label(*lines: str) -> str:
    """Lines of any text, in a form in which Graphviz finds no markup, escape or entity."""
    escaped = (graphviz.escape(printable(line).replace("&", "&amp;")) for line in lines if line)
    label: str = graphviz.nohtml("\\n".join(escaped))
    return label


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 1]}…"


def _literal(operation: Operation, literals: Mapping[Value, str]) -> str | None:
    """The one number that fills an operation's result, if it is a scalar constant or its spread."""
    match operation:
        case Operation(ops.Constant(value=array)) if not array.shape:
            return str(array)
        case Operation(ops.BroadcastInDim(), [x]):
            return literals.get(x)
    return None


@dataclass
class _Sheet:
    """What all blocks of a drawing share."""

    ids: Iterator[int] = field(default_factory=itertools.count)
    bodies: dict[object, tuple[str, str]] = field(default_factory=dict)
    """For each body that is drawn, its cluster and a node at the top. Calls share them."""


class _Block:
    """Draws a program or a body into a graph. Each scope of `depth` levels becomes one box."""

    def __init__(
        self, graph: graphviz.Digraph, program: Program, sheet: _Sheet, depth: float
    ) -> None:
        self._graph, self._program, self._sheet, self._depth = graph, program, sheet, depth
        self._boxes: dict[str, str] = {}
        self._edges: set[tuple[str, str]] = set()
        self._numbers = block_of(program).numbering()
        self._nodes: dict[Value, str] = {}
        self._literals: dict[Value, str] = {}
        """Values that are written in their users' boxes, and have none of their own."""
        self._names: dict[Value, str] = {}
        self._last_effect: str | None = None

    def draw(self, *, body: bool) -> str:
        """Draws everything, and gives a node at the top."""
        program = self._program
        top = self._node("plain", shape="point", style="invis") if body else ""
        for x in program.inputs:
            if not body:
                self._names[x] = f"%{x.name}"
            role = "bound" if x.name in program.bindings else "input"
            self._nodes[x] = self._node(role, self._name(x), str(x.type))
        for operation in program.operations:
            if (literal := _literal(operation, self._literals)) is None:
                self._operation(operation)
            else:
                self._literals[operation.results[0]] = self._names[operation.results[0]] = literal
        for path, y in zip(signature_of(program).nest.paths(), program.outputs, strict=True):
            title = ".".join(map(str, ("result" if body else "output", *path)))
            self._connect([y], self._node("output", f"{title} = {self._name(y)}", str(y.type)))
        return top

    def _name(self, value: Value) -> str:
        return self._names.get(value, f"%{self._numbers[index_of(value)]}")

    def _node(self, role: str, *lines: str, **style: str) -> str:
        id = f"n{next(self._sheet.ids)}"
        self._graph.node(id, _label(*lines), fillcolor=_FILL[role], **style)
        return id

    def _connect(self, values: Iterable[Value], node: str) -> None:
        for source in (self._nodes[x] for x in values if x not in self._literals):
            if source != node and (source, node) not in self._edges:
                self._edges.add((source, node))
                self._graph.edge(source, node)

    def _operation(self, operation: Operation) -> None:
        path = operation.scope.split("/") if operation.scope else []
        if len(path) < self._depth:
            node = self._box(operation)
        elif not (node := self._boxes.get(scope := "/".join(path[: int(self._depth)]), "")):
            node = self._boxes[scope] = self._node("scope", scope)
        self._connect(operation.operands, node)
        self._nodes.update(dict.fromkeys(operation.results, node))
        if operation.effects:
            if self._last_effect not in (None, node):
                self._graph.edge(self._last_effect, node, style="dashed", color="#ea580c")
            self._last_effect = node
        for position, body in enumerate(operation.op.bodies if len(path) < self._depth else ()):
            op = operation.op
            title = op.label if isinstance(op, ops.Call) else f"{op.name}: body {position}"
            cluster, top = self._body(body, title, f"{node}_{position}", self._depth - len(path))
            self._graph.edge(node, top, lhead=cluster, style="dotted", minlen="2")

    def _box(self, operation: Operation) -> str:
        op, results = operation.op, operation.results
        names, operands = (", ".join(map(self._name, xs)) for xs in (results, operation.operands))
        return self._node(
            "effect" if operation.effects else "heavy" if isinstance(op, _HEAVY) else "plain",
            f"{_clipped(names)}{' = ' * bool(results)}{op.name}({_clipped(operands)})",
            _clipped(", ".join(write_attributes(op))),
            _clipped(write_types(result.type for result in results)),
            _clipped(operation.scope),
            tooltip=_label(str(operation.location)),
        )

    def _body(self, body: Program, title: str, id: str, depth: float) -> tuple[str, str]:
        if (key := (block_of(body), depth)) not in self._sheet.bodies:
            cluster = graphviz.Digraph(f"cluster_{id}")
            cluster.attr(label=_label(title), style="rounded", color="#94a3b8")
            top = _Block(cluster, body, self._sheet, depth).draw(body=True)
            self._graph.subgraph(cluster)
            self._sheet.bodies[key] = f"cluster_{id}", top
        return self._sheet.bodies[key]


@checked_call
def draw(program: Program, /, *, depth: int | None = None) -> Drawing:
    """A picture of the program's flow of data. With `depth`, each scope that deep is one box.

    A call is a scope. One that holds everything else is not counted.
    """
    scopes = scopes_in(block_of(as_program(program)))
    shown = math.inf if depth is None else levels(scopes, depth)
    graph = graphviz.Digraph(
        "program",
        graph_attr={**_FONT, "compound": "true", "labelloc": "t", "ranksep": "0.25"},
        node_attr={**_FONT, **_BOX},
        edge_attr={"color": "#475569", "arrowsize": "0.6"},
    )
    graph.attr(label=_label(as_program(program).name))
    _Block(graph, program, _Sheet(), shown).draw(body=False)
    return Drawing(graph.source)
