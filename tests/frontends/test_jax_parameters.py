"""Every parameter that the installed JAX gives a translated primitive has a ruling."""

import ast
import inspect
import sys
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive, primitives

import semprog as sp
from semprog.frontends.jax import parameters, table
from tests.frontends.round_trip_support import imported

X = np.float32([1, 2])
OTHER_INTERPRETERS = {"executor", "pallas"}
RULE_OPTIONS = {"name", "allow_extended_dtype", "require_same", "out_dtype"}
"""Keywords of JAX's own helpers, which reach no equation from there."""


@cache
def translated():
    """The translated primitives, by the names of JAX's variables for them."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith(("jax.", "semprog."))]
    found = ((name, x) for module in modules for name, x in list(vars(module).items()))
    return {name: x for name, x in found if is_translated(x)}


def is_translated(x):
    return issubclass(type(x), Primitive) and x.name in table._BUILT_IN


def bound():
    """Each primitive and keyword that JAX's source binds."""
    for path in (Path(jax.__file__).parent / "_src").rglob("*.py"):
        if OTHER_INTERPRETERS.isdisjoint(path.parts) and "_p.bind(" in (text := path.read_text()):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "bind":
                    owner = ast.unparse(node.func.value).rpartition(".")[2]
                    if primitive := translated().get(owner):
                        yield from ((primitive.name, k.arg) for k in node.keywords if k.arg)


def accepted(rule, depth=3):
    """The keywords that a rule takes, or hands on to the functions that it wraps."""
    given = getattr(rule, "keywords", {})
    for name, parameter in inspect.signature(rule).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and name not in given:
            yield name
    cells = [cell.cell_contents for cell in getattr(rule, "__closure__", None) or ()]
    for inner in (*getattr(rule, "args", ()), *cells) if depth else ():
        if inspect.isfunction(inner) or isinstance(inner, partial):
            yield from accepted(inner, depth - 1)


@cache
def parameters_in_jax():
    found = defaultdict(set)
    for primitive, name in bound():
        found[primitive] |= {name} - {"subfuns"}
    for primitive in translated().values():
        found[primitive.name] |= set(accepted(primitive.abstract_eval)) - RULE_OPTIONS
    return found


def unruled():
    pairs = parameters_in_jax().items()
    return {(p, name) for p, names in pairs for name in names - parameters.rulings(p).keys()}


def test_every_parameter_has_a_ruling():
    assert not unruled()


def test_a_missing_ruling_is_noticed(monkeypatch):
    rows = [row for row in parameters._ROWS if row.primitives not in ("round", "fft")]
    monkeypatch.setattr(parameters, "_ROWS", rows)
    assert unruled() == {("round", "rounding_method"), ("fft", "fft_type"), ("fft", "fft_lengths")}


def test_every_ruling_is_of_a_translated_primitive():
    names = [name for row in parameters._ROWS for name in row.primitives.split()]
    assert len(set(names)) == len(names)
    assert set(names) <= table.TRANSLATIONS.keys()


@pytest.mark.parametrize("value", [None, 3])
def test_an_unknown_parameter_is_not_ignored(value):
    later = Primitive("rev")  # As a later JAX may have it.
    later.def_abstract_eval(lambda x, **_: x)
    assert imported(lambda x: later.bind(x, dimensions=(0,)), X)[1] == set()
    assert imported(lambda x: later.bind(x, dimensions=(0,), shift=value), X)[1] == {"rev"}


REFUSED = [
    (primitive, name)
    for primitive in sorted(table._BUILT_IN)
    for name, ruling in parameters.rulings(primitive).items()
    if ruling == "refused" and (primitive == "exp" or name not in parameters.rulings(""))
]


@pytest.mark.parametrize(("primitive", "name"), REFUSED)
def test_a_refused_parameter_makes_an_opaque_op(primitive, name):
    stand_in = Primitive(primitive)
    stand_in.def_abstract_eval(lambda x, **_: x)
    assert imported(lambda x: stand_in.bind(x, **{name: 2}), X)[1] == {primitive}


def test_a_users_translation_answers_for_its_own_parameters(monkeypatch):
    monkeypatch.setitem(table.TRANSLATIONS, "exp", table.TRANSLATIONS["exp"])
    function = partial(lax.exp, accuracy=lax.AccuracyMode.HIGHEST)
    assert imported(function, X)[1] == {"exp"}
    sp.register_jax_primitive(primitives.exp_p, lambda e, x: sp.numpy.exp(x))
    assert imported(function, X)[1] == set()
