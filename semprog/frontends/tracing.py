"""Makes a program from a Python function of values."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type
from semprog.ir import Builder, Program, Value
from semprog.ir.builder import freeze
from semprog.ir.nests import Nest, Parameter, flatten
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import current
from semprog.types import TensorType

_Types: TypeAlias = "TensorType | Sequence[_Types] | Mapping[Any, _Types] | None"


@checked_call
def trace(fn: Callable[..., object], /, *types: _Types) -> Program:
    """The program that `fn` records when it is called on inputs of these types.

    Each argument is a tensor type or a nest of them. Inputs are named after `fn`'s parameters.
    """
    with Builder(function_name(fn)) as builder:
        parameters, inputs = add_parameters(builder, fn, [flatten(nest) for nest in types])
        result = fn(*(p.nest.build(values) for p, values in zip(parameters, inputs, strict=True)))
        program = freeze_result(builder, result, parameters)
    if result is None and not any(operation.effects for operation in program.operations):
        expected = "a value or a nest, unless it has effects"
        raise ArgumentError.WrongType("fn's result", expected, "None; is a return missing?")
    return program


def freeze_result(
    builder: Builder, result: object, parameters: Sequence[Parameter] = ()
) -> Program:
    """Freezes the current builder with what a function gave, which may hold numbers and arrays."""
    leaves, nest = flatten(result)
    return freeze(
        builder, [x if isinstance(x, Value) else as_value(x) for x in leaves], nest, parameters
    )


def values_in(tree: object) -> list[Value]:
    """The leaves of a nest that are values."""
    return [leaf for leaf in flatten(tree)[0] if isinstance(leaf, Value)]


def as_value(leaf: object) -> Value:
    """A leaf of a nest as a value of the current builder."""
    return current().constant(leaf) if isinstance(leaf, bool | np.generic) else asvalue(leaf)


def function_name(fn: object) -> str:
    """A name for the program of a function."""
    name = getattr(require_type(fn, Callable, "fn"), "__name__", "")
    return name if isinstance(name, str) and name.isidentifier() else "main"


def add_parameters(
    builder: Builder, fn: Callable[..., Any], arguments: Sequence[tuple[Sequence[TensorType], Nest]]
) -> tuple[tuple[Parameter, ...], list[list[Value]]]:
    """Adds an input for each leaf of each argument of `fn`."""
    parameters, inputs = [], []
    for name, (types, nest) in zip(_parameter_names(fn, len(arguments)), arguments, strict=True):
        parameters.append(parameter := Parameter.of(name, nest))
        inputs.append([builder.input(*pair) for pair in zip(parameter.inputs, types, strict=True)])
    return tuple(parameters), inputs


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        signature = inspect.signature(fn)
    except ValueError:  # Some built-in functions have none.
        return [f"args.{position}" for position in range(count)]
    try:
        bound = signature.bind(*range(count))
    except TypeError as error:
        name = getattr(fn, "__name__", "fn")
        raise ArgumentError.Signature(f"tracing {name}", str(error)) from None
    names = []
    for name, given in bound.arguments.items():
        names += [f"{name}.{i}" for i in range(len(given))] if isinstance(given, tuple) else [name]
    return names
