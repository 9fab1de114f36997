"""The inputs of an imported program: the module's arguments, their sizes, and its own tensors."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from semprog.errors import FrontendError
from semprog.frontends.torch.expressions import Unreadable, as_guards, parsed
from semprog.frontends.torch.nests import key_paths, tree_of
from semprog.frontends.torch.settings import WithSettings
from semprog.frontends.torch.sizes import Sizes, limits, symbols
from semprog.frontends.torch.tensors import SYMBOLIC, array_of, dtype_of
from semprog.ir import Builder, Value
from semprog.ir.nests import Parameter
from semprog.types import Dim, Extent, Guard, TensorType, dim

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_LAYOUT = re.compile(r"\.(stride|storage_offset)\(\)")


class _Argument(NamedTuple):
    """A tensor that a call gives."""

    node: Any
    name: str
    source: str
    """How a guard spells it."""


class Inputs:
    """Adds a program's inputs, given it as it was exported and as it was decomposed."""

    def __init__(self, builder: Builder, original: ExportedProgram, program: ExportedProgram):
        self._builder, self._original, self._program = builder, original, program
        self.sizes = Sizes()
        self.parameters: list[Parameter] = []
        self.values: dict[Any, Any] = dict.fromkeys(program.graph.find_nodes(op="placeholder"))
        """What each placeholder stands for, in order."""
        self.tied: dict[str, str] = {}
        """The binding that holds each of the module's tensors."""

        specs = dict(zip(self.values, program.graph_signature.input_specs, strict=True))
        for spec in specs.values():
            if spec.kind not in (*_HELD, InputKind.USER_INPUT):
                raise FrontendError.Untranslatable(spec.target or "an effect", "it is no tensor")
        held = {node: spec for node, spec in specs.items() if spec.kind in _HELD}
        arguments = list(self._arguments([node for node in specs if node not in held]))
        self._add_arguments(arguments, {spec.target for spec in held.values()})
        self._add_guards(arguments)
        self._add_bindings(held)

    def _arguments(self, nodes: Sequence[Any]) -> Iterator[_Argument]:
        """Makes a parameter of each argument, and gives their tensors."""
        args, kwargs = self._original.call_spec.in_spec.children()
        names = self._original.module_call_graph[0].signature.forward_arg_names
        names = names or [*(f"args_{i}" for i in range(args.num_children)), *kwargs.context]
        remaining = iter(nodes)
        for name, spec in zip(names, [*args.children(), *kwargs.children()], strict=True):
            own = list(islice(remaining, spec.num_leaves))
            leaves = [node.meta.get("val") for node in own]
            if any(isinstance(leaf, SYMBOLIC) for leaf in leaves):
                reason = "a number cannot be dynamic; pass it as a tensor, and read it with item()"
                raise FrontendError.Untranslatable(f"the argument {name!r}", reason)
            self.values.update(zip(own, leaves, strict=True))
            given = enumerate(leaf for leaf in leaves if leaf is not None)
            settings = {i: leaf for i, leaf in given if not isinstance(leaf, torch.Tensor)}
            tree = tree_of(spec, iter(leaves))
            parameter = Parameter.of(name, WithSettings(tree, settings) if settings else tree)
            self.parameters.append(parameter)
            inputs = iter(parameter.inputs)
            for node, leaf, path in zip(own, leaves, key_paths(spec), strict=True):
                if isinstance(leaf, torch.Tensor):
                    yield _Argument(node, next(inputs), f"L[{name!r}]{path}")

    def _add_arguments(self, arguments: Sequence[_Argument], taken: set[str]) -> None:
        if clashes := taken.intersection(x.name for x in arguments):
            reason = "the module has a tensor of the same name"
            raise FrontendError.Untranslatable(f"the argument {min(clashes)!r}", reason)
        axes = [
            (size, f"{x.name}.{axis}")
            for x in arguments
            for axis, size in enumerate(x.node.meta["val"].shape)
            if symbols(size)
        ]
        own: dict[Any, Extent] = {}
        for size, name in sorted(axes, key=lambda pair: not pair[0].node.expr.is_Symbol):
            if self.sizes.is_new(size):
                own[size.node.expr] = self._define(size, name)
        for x in arguments:
            example = x.node.meta["val"]
            shape = [own.get(_formula(size), self.sizes.extent(size)) for size in example.shape]
            self.values[x.node] = self._builder.input(x.name, TensorType(dtype_of(example), shape))
        for size, _ in axes:
            extent = self.sizes.extent(size)
            self.sizes.require([Guard(own.get(size.node.expr, extent), "==", extent)])
            self.sizes.require(self._range(size.node.expr, extent))

    def _define(self, size: Any, default_name: str) -> Dim:
        """The dimension of an axis whose size is a new symbol, or `a * symbol + b`."""
        formula, (symbol, *others) = size.node.expr, symbols(size)
        offset, term = formula.as_coeff_Add()
        if others or term.as_coeff_Mul()[1] != symbol:
            raise FrontendError.Untranslatable(f"the size {size}", "no input gives its symbols")
        name = _given_name(size) if formula.is_Symbol else None
        own = dim(name or default_name, max=limits(self._original.range_constraints, formula)[1])
        self.sizes.extents[symbol.name] = (own - int(offset)) // int(term.as_coeff_Mul()[0])
        return own

    def _range(self, formula: Any, extent: Extent) -> Iterator[Guard]:
        """A minimum of 2 is only how PyTorch traces: its own program takes a size of 1 too."""
        low, high = limits(self._original.range_constraints, formula)
        if low is not None:
            yield Guard(extent, ">=", 1 if low == 2 else low)
        if high is not None:
            yield Guard(extent, "<=", high)

    def _add_guards(self, arguments: Sequence[_Argument]) -> None:
        """What tracing assumed of the sizes, as in a Python `if`."""
        names = {}
        for position, x in enumerate(arguments):
            starred = re.sub(r"^L\['(\w+)_(\d+)'\]", r"L['\1'][\2]", x.source)
            for axis, extent in enumerate(self.values[x.node].shape):
                for source in (f"L['flat_args'][{position}]", starred, x.source):
                    names[f"{source}.size()[{axis}]"] = extent
        for text in self._original._guards_code:  # noqa: SLF001 (a file has only these)
            if not _LAYOUT.search(text):
                self._assume(text, names)
        sizes = [size for x in arguments for size in x.node.meta["val"].shape if symbols(size)]
        for shapes in [size.node.shape_env for size in sizes[:1]]:  # Decomposing may assume more.
            for condition in (shapes.replace(guard.expr) for guard in shapes.guards):
                if all(symbol.name in self.sizes.extents for symbol in condition.free_symbols):
                    self._assume(condition, self.sizes.extents)

    def _assume(self, condition: Any, names: Mapping[str, Extent]) -> None:
        try:
            self.sizes.require(as_guards(parsed(condition), names))
        except Unreadable:
            reason = "no relation between extents says it"
            raise FrontendError.Untranslatable(f"the assumption {condition}", reason) from None

    def _add_bindings(self, held: Mapping[Any, Any]) -> None:
        """A tensor that has several names is one binding, under the first."""
        tensors = {**self._program.state_dict, **self._program.constants}
        bound: dict[object, Value] = {}
        for node, spec in held.items():
            array = array_of(tensor := tensors[spec.target], spec.target)
            if spec.kind is InputKind.CONSTANT_TENSOR and "lifted_tensor_" in spec.target:
                self.values[node] = self._builder.constant(array)
                continue
            place = (tensor.device, tensor.data_ptr(), tensor.stride()) if array.size else node
            key = spec.kind, place, array.dtype, array.shape
            if key not in bound:
                bound[key] = self._builder.input(spec.target, TensorType(array.dtype, array.shape))
                weight = None if spec.kind is InputKind.PARAMETER else False
                self._builder.bind(bound[key], array, weight=weight)
            self.values[node], self.tied[spec.target] = bound[key], str(bound[key].name)


def _formula(size: Any) -> Any:
    return size if isinstance(size, int) else size.node.expr


def _given_name(size: Any) -> str | None:
    """The name of the `torch.export.Dim` that a size was given. A file does not keep it."""
    shapes = size.node.shape_env
    sources = shapes.var_to_sources.get(size.node.expr, ())
    return next(filter(None, (shapes.source_name_to_debug_name.get(x.name) for x in sources)), None)
