"""Keeps a transformed program callable as its source was.

A builder lists inputs as they were added, so an input that a transform makes by hand comes before
those that it imports. Left so, a positional call would give its arguments to the wrong inputs.
"""

from __future__ import annotations

from collections.abc import Sequence

from semprog.ir import Program
from semprog.ir.internal import signature_of
from semprog.ir.nests import LEAF, Parameter
from semprog.ir.table import Table


def arrange_arguments(table: Table, source: Program) -> tuple[Parameter, ...]:
    """Puts the unbound inputs of an open table in the order of a call, and gives its parameters."""
    table.require_open()
    unbound = [name for name in table.inputs if name not in table.bindings]
    whole = [
        p for p in signature_of(source).parameters if all(name in table.inputs for name in p.inputs)
    ]
    parameters = _parameters(whole, _in_source_order(unbound, source))
    ordered = (name for p in parameters for name in p.inputs if name not in table.bindings)
    names = [name if name in table.bindings else next(ordered) for name in table.inputs]
    for name in names:
        table.inputs[name] = table.inputs.pop(name)
    inherited = set(map(id, whole))
    while parameters and id(parameters[-1]) not in inherited:  # Other inputs follow by default.
        parameters.pop()
    return tuple(parameters)


def _in_source_order(unbound: list[str], source: Program) -> list[str]:
    """The names as they are, unless the source's have changed places; then those come first."""
    called = (name for parameter in signature_of(source).positional for name in parameter.inputs)
    shared = set(unbound) - source.bindings.keys()
    kept = dict.fromkeys(name for name in called if name in shared)
    if [name for name in unbound if name in kept] == list(kept):
        return unbound
    return [*kept, *(name for name in unbound if name not in kept)]


def _parameters(whole: Sequence[Parameter], unbound: Sequence[str]) -> list[Parameter]:
    """The source's parameters and one for each other name, each where its first input is.

    A parameter with no unbound input stays behind the one that it followed.
    """
    places = {name: place for place, name in enumerate(unbound)}
    placed, place = [], -1
    for parameter in whole:
        place = min((places.pop(n) for n in parameter.inputs if n in places), default=place)
        placed.append((place, parameter))
    placed += [(place, Parameter.of(name, LEAF)) for name, place in places.items()]
    return [parameter for _, parameter in sorted(placed, key=lambda pair: pair[0])]
