"""The public surface only grows, and all of it is documented."""

import inspect
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.surface import listing, reference
from tests.surface.names import modules, names

UPDATE = "run `python -m tests.surface`"


def test_nothing_leaves_the_surface():
    assert listing.broken(listing.stored(), listing.current()) == []


def test_the_listing_is_current():
    assert listing.stored() == listing.current(), UPDATE


def test_the_reference_is_current():
    assert {p: p.read_text() for p in reference.FOLDER.iterdir()} == reference.pages(), UPDATE


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        ("f(a, /, b, c=1, *, d=2)", True),
        ("f(x, b=0, c=1, e=3, *, d=2, g=4)", True),
        ("f(a, /, b, c=1, d=2, **more)", True),
        ("g(a, /, b, c=1, *, d=2)", False),
        ("f", False),
        ("f(a, /, x, c=1, *, d=2)", False),
        ("f(a, b, /, c=1, *, d=2)", False),
        ("f(a, /, b, *, c=1, d=2)", False),
        ("f(a, /, b, c=0, *, d=2)", False),
        ("f(a, /, b, c, *, d=2)", False),
        ("f(a, /, b, c=1)", False),
        ("f(a, /, b, c=1, *, d=2, e)", False),
        ("f(a, /, b, e=0, c=1, *, d=2)", False),
    ],
)
def test_what_counts_as_leaving(new, kept):
    assert (not listing.broken(["f(a, /, b, c=1, *, d=2)"], [new])) == kept


def test_everything_has_a_docstring():
    def needs_one(name):
        is_alias = name.module == "semprog.typing" and "." not in name.path
        return is_alias or (reference.is_defined(name.thing) and not name.path.endswith("__"))

    assert [
        str(name) for name in names() if needs_one(name) and not reference.docstring(name)
    ] == []


def test_each_thing_has_one_name():
    """But for NumPy's own synonyms."""
    found = defaultdict(list)
    for name in names():
        if "." not in name.path and not name.module.startswith("semprog.numpy"):
            found[id(name.thing)].append(str(name))
    assert [same for same in found.values() if len(same) > 1] == []


def test_a_public_module_lists_the_functions_that_it_defines():
    for path, module in modules().items():
        own = inspect.getmembers(module, lambda x, path=path: getattr(x, "__module__", "") == path)
        assert {key for key, _ in own if not key.startswith("_")} <= set(module.__all__), path


def test_importing_loads_no_slow_library():
    code = "import sys, semprog; assert not {'jax', 'onnx', 'pydantic'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
