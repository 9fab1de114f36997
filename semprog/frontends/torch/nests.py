"""PyTorch's pytrees as nests of Python's own containers, which work without PyTorch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils import _pytree as pytree

from semprog.ir.nests import LEAF, Tree


def tree_of(spec: Any, leaves: Iterator[Any]) -> Tree:
    """The nest around some leaves. Another library's class is a dict, if it names its parts."""
    if spec.is_leaf():
        return Tree("none") if next(leaves) is None else LEAF
    children = tuple(tree_of(child, leaves) for child in spec.children())
    if isinstance(spec.context, type) and hasattr(spec.context, "_fields"):
        return Tree("tuple", spec.context._fields, children, spec.context)
    if keys := field_names(spec):
        return Tree("dict", keys, children)
    if isinstance(spec.type, type) and issubclass(spec.type, dict) and not children:
        return Tree("dict")
    return Tree("list" if spec.type is list else "tuple", tuple(range(len(children))), children)


def field_names(spec: Any) -> tuple[Any, ...]:
    """The keys of a dict or the fields of a class, which its context lists or holds a list of."""
    context = spec.context if isinstance(spec.context, list | tuple) else ()
    lists: list[Any] = [item for item in context if isinstance(item, list)] or [context]
    return tuple(lists[0]) if len(lists[0]) == spec.num_children else ()


def key_paths(spec: Any) -> list[str]:
    """The subscripts that lead to each leaf, as guards spell them."""
    if spec.is_leaf():
        return [""]
    is_indexed = spec.type in (list, tuple) or pytree.is_structseq_class(spec.type)
    keys = getattr(spec.context, "_fields", None) or field_names(spec) or range(spec.num_children)
    is_mapping = isinstance(spec.type, type) and issubclass(spec.type, Mapping)
    steps = [f"[{key!r}]" if is_indexed or is_mapping else f".{key}" for key in keys]
    pairs = zip(steps, spec.children(), strict=True)
    return [step + rest for step, child in pairs for rest in key_paths(child)]
