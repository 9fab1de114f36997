"""Has PyTorch export or load a model, and decompose it into ops that have translations."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram
from torch.fx import GraphModule, map_arg
from torch.utils import _pytree as pytree

from semprog.errors import ArgumentError, FileError, FrontendError
from semprog.errors.argument import as_path
from semprog.errors.base import blame, describe
from semprog.frontends.torch.families import translation_for
from semprog.frontends.torch.graph import unknown_ops
from semprog.frontends.torch.origins import location_of

_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional addmv dist grid_sampler_2d
    native_batch_norm native_group_norm narrow_copy permute_copy tril_indices triu_indices
    unbind_copy upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_trilinear3d view_copy
"""
"""Ops that PyTorch can decompose, but by default does not."""


@contextmanager
def _attempt(step: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, to itself.
            yield
    except Exception as error:  # Tracing runs the model's own code, which may raise anything.
        raise FrontendError.ExportFailed(step, error) from error


def exported(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(model, torch.nn.Module):
        with _attempt(f"export {type(model).__name__}"):
            return _export(model, args, kwargs, dynamic_shapes)
    if not isinstance(model, ExportedProgram | str | os.PathLike):
        expected = "a module, an ExportedProgram or the path of a .pt2 file"
        raise ArgumentError.WrongType("model", expected, describe(model))
    if args or kwargs or dynamic_shapes is not None:
        reason = "args, kwargs and dynamic_shapes are for a module, which this one is no longer"
        raise ArgumentError.Signature("from_torch", reason)
    program = model if isinstance(model, ExportedProgram) else _loaded(as_path(model))
    if _repeats(program.example_inputs):
        reason = "one tensor stood for several arguments, which export confuses; give it clones"
        raise FrontendError.Untranslatable("the exported program", reason)
    return program


def _repeats(tree: object) -> bool:
    tensors = [id(x) for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)]
    return len(set(tensors)) < len(tensors)


def _export(model: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> ExportedProgram:
    """If one tensor were given twice, the graph would read only one of the two arguments."""
    if _repeats((args, kwargs, list(model.parameters()), list(model.buffers()))):
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # A collection, which goes by identity.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(model, args, kwargs)
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)


def _loaded(path: str) -> ExportedProgram:
    try:
        with open(path, "rb") as file, _attempt(f"load {path}"):
            return torch.export.load(file)
    except FileNotFoundError as error:
        raise FileError.NotFound(path) from error
    except OSError as error:
        raise FileError.Unreadable(path, error) from error


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """A program that writes to nothing, and whose ops all have translations."""
    if not unknown_ops(program.graph_module):
        return program
    further = get_decompositions([getattr(torch.ops.aten, x) for x in _ALSO_DECOMPOSED.split()])
    rules = further | torch.export.default_decompositions().materialize()
    wanted = {op: rule for op, rule in rules.items() if not translation_for(op)}
    with _attempt("decompose the model"), _gradients_stopped(program.graph_module):
        program = program.run_decompositions(wanted)
    if unknown := unknown_ops(program.graph_module):
        reason = "there is no translation; add one with sp.register_torch_op"
        error = FrontendError.Untranslatable(", ".join(sorted(unknown)), reason)
        location = location_of(next(iter(unknown.values())))
        raise blame(error, location) if location else error
    return program


@contextmanager
def _gradients_stopped(root: GraphModule) -> Iterator[None]:
    """Detaches for now what leaves each `torch.no_grad` block, since decomposing forgets those."""
    switch = torch.ops.higher_order.wrap_with_set_grad_enabled
    with ExitStack() as undo:
        for module in [x for x in root.modules() if isinstance(x, GraphModule)]:
            for node in module.graph.find_nodes(op="call_function", target=switch):
                if not node.args[0]:
                    _detach_outputs(module.get_submodule(node.args[1].target), undo)
        yield


def _detach_outputs(block: GraphModule, undo: ExitStack) -> None:
    graph, output = block.graph, block.graph.output_node()

    def detached(node: Any) -> Any:
        if not isinstance(node.meta.get("val"), torch.Tensor):
            return node
        added = graph.call_function(torch.ops.aten.detach.default, (node,))
        added.meta.update(node.meta)
        undo.callback(graph.erase_node, added)
        return added

    undo.callback(block.recompile)
    with graph.inserting_before(output):
        stopped = map_arg(output.args, detached)
    undo.callback(setattr, output, "args", output.args)
    output.args = stopped
    block.recompile()
