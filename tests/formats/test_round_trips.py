"""What every format keeps, and how each finds extension ops."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
from semprog.errors import ArgumentError, DimensionError, FileError
from semprog.formats import extensions as lookup
from tests.formats.support import (
    ATTRIBUTES,
    EXTENSIONS,
    Color,
    Log,
    M,
    N,
    Tag,
    model,
    nested,
    tagged,
)
from tests.support import ROOT, build, build_op

X = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def through(tmp_path_factory):
    """Writes a program in a format and reads it back."""
    path = tmp_path_factory.mktemp("formats") / "p.semprog"

    def convert(format, program, extensions=EXTENSIONS):
        if format == "text":
            return sp.parse(program.to_text(locations=True), extensions=extensions)
        if format == "file":
            sp.save(program, path)
            return sp.load(path, extensions=extensions)
        spec = sp.ProgramSpec.from_program(program)
        spec = sp.ProgramSpec.model_validate_json(spec.model_dump_json())
        return spec.freeze(program.bindings, extensions=extensions)

    return convert


every_format = pytest.mark.parametrize("format", ["text", "spec", "file"])
data_formats = pytest.mark.parametrize("format", ["spec", "file"])


@every_format
def test_structure_name_and_locations(format, through):
    program = model()
    copy = through(format, program)
    assert (copy.fingerprint, copy.name) == (program.fingerprint, "a model")
    assert [o.location for o in copy.operations] == [o.location for o in program.operations]
    assert list(copy.bindings) == ([] if format == "text" else ["layer/w"])


@every_format
def test_every_kind_of_attribute(format, through):
    for value in ATTRIBUTES:
        program = tagged(value)
        assert through(format, program).fingerprint == program.fingerprint, value


@pytest.mark.parametrize("dtype", [sp.f16, sp.bf16])
def test_a_spread_of_half_floats_in_text(dtype, through):
    bits = np.arange(0, 2**16, 13, dtype=np.uint16)
    copy = through("text", build_op(sp.ops.Constant(bits.view(dtype.storage))))
    assert copy.operations[0].op.value.tobytes() == bits.tobytes()


@every_format
def test_the_deepest_bodies(format, through):
    program = nested(64)
    assert through(format, program).fingerprint == program.fingerprint


@every_format
@given(
    names=st.lists(st.text(min_size=1) | st.sampled_from(["0", "3", "inf", "dim", "f32", "a.b"]))
)
def test_any_names(format, through, names):
    b = sp.Builder(names[0] if names else "return")
    inputs = [b.input(name, sp.f32[sp.dim(name, max=4)]) for name in dict.fromkeys(names)]
    program = b.freeze([-x for x in inputs])
    copy = through(format, program)
    assert (copy.fingerprint, copy.name) == (program.fingerprint, program.name)


@pytest.mark.parametrize("format", ["text", "file"])
def test_a_name_that_is_not_unicode(format, through):
    b = sp.Builder("\udc80")
    program = b.freeze(b.input("\udc80", sp.f32[sp.dim("\udc80", max=2)]))
    assert through(format, program).fingerprint == program.fingerprint


def combine(operation, a, b):
    try:
        return operation(a, b)
    except (ZeroDivisionError, DimensionError):
        return a


OPERATIONS = st.sampled_from(
    [
        *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b),
        *(lambda a, b: a // b, lambda a, b: a % b, sp.min_dim, sp.max_dim),
    ]
)
EXTENTS = st.recursive(
    st.sampled_from([N, M, sp.dim("k")]) | st.integers(-3, 8),
    lambda inner: st.builds(combine, OPERATIONS, inner, inner),
    max_leaves=8,
)


@settings(max_examples=settings().max_examples * 4)
@given(extent=EXTENTS)
def test_extents_keep_their_form_in_text(through, extent):
    b = sp.Builder()
    x = b.input("x", sp.f32[N, M, "k"])
    try:
        b.input("computed", sp.f32[extent])
        (y,) = b.add_op(Tag(extent), x)
        b.guard(y, sp.Guard(extent, "<=", M))
    except sp.errors.SemprogError:
        y = x
    program = b.freeze(y)
    assert through("text", program).fingerprint == program.fingerprint


@data_formats
def test_nests(format, through):
    Pair = namedtuple("Pair", "a b")
    scalar = sp.f32[()]
    program = sp.trace(
        lambda p, x: {(1, "k"): Pair(p["w"] * x, None), (2, ""): [p["b"][0]]},
        {"w": scalar, "b": [scalar]},
        scalar,
    )
    result = sp.evaluate(through(format, program), {"w": 2.0, "b": [5.0]}, 3.0)
    assert result == {(1, "k"): (6.0, None), (2, ""): [5.0]}
    assert type(result[1, "k"]) is tuple


def test_nests_from_jax(through):
    import jax

    @jax.tree_util.register_dataclass
    @dataclass
    class Box:
        w: object

    one = np.float32(1)
    plain = through("file", sp.from_jax(lambda p: {"y": -p["w"]}, {"w": one}))
    assert sp.evaluate(plain, {"w": 2.0}) == {"y": -2.0}
    boxed = through("file", sp.from_jax(lambda box, x: Box((box.w - x, x)), Box(one), one))
    assert sp.evaluate(boxed, 5.0, 2.0) == sp.evaluate(boxed, x=2.0, **{"box.w": 5.0}) == (3, 2)


@every_format
def test_a_missing_extension_is_named(format, through):
    with pytest.raises(FileError.MissingExtension) as caught:
        through(format, tagged(1), [])
    assert caught.value.family == "test.tag.v1"
    with pytest.raises(FileError.MissingExtension, match="'Color'; pass that enum class"):
        through(format, tagged(Color.RED), [Tag])


@every_format
def test_instances_supply_state_and_each_effect_stays_its_own(format, through):
    def thrice(x):
        for label in "aab":
            x.builder.add_op(Log(label, sink=[]), x)
        return x

    program, first, second = build(thrice, sp.f32[2, 3]), [], []
    copy = through(format, program, [Log("a", sink=first), Log("b", sink=second)])
    sp.evaluate(copy, X)
    assert (first, second) == (["a", "a"], ["b"])
    assert len({node.identity for node in copy._block.nodes}) == 3
    with pytest.raises(ArgumentError.InvalidValue, match="ambiguous"):
        through(format, program, [Log("a", sink=first), Log("c", sink=second)])
    with pytest.raises(FileError.ExtensionFailed, match="pass an instance"):
        through(format, program, [Log])


@every_format
def test_primitives_and_annotated_enums(format, through):
    @dataclass(frozen=True)
    class Paint(Tag):
        family = "test.paint.v1"
        value: tuple[Color | None, ...] = ()

    scale = sp.Primitive("test.scale.v1", pure=True)
    scale.def_abstract_eval(lambda x, by: x)
    scale.def_impl(lambda x, by: x * np.float32(by))
    with sp.Builder() as b:
        (x,) = b.add_op(Paint((Color.RED, None)), b.input("x", sp.f32[2, 3]))
        program = b.freeze(scale(x, by=3))
    copy = through(format, program, [scale, Paint])
    assert copy.operations[0].op == Paint((Color.RED, None))
    assert (sp.evaluate(copy, X) == 3).all()


@data_formats
@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("effects", {"effects": lambda self: [sp.Effect.read(sp.Resource("test.clock.v1"))]}),
        ("aliases", {"aliases": lambda self: [sp.Alias.fresh(0)]}),
        ("result types", {"infer": lambda self, x: [sp.f32[()]]}),
        ("value =", {"__post_init__": lambda self: vars(self).update(value=self.value + 1)}),
    ],
)
def test_an_extension_that_has_changed(format, through, what, change):
    changed = dataclass(frozen=True)(type("Changed", (Tag,), change))
    with pytest.raises(FileError.DeclarationMismatch) as caught:
        through(format, tagged(1), [changed])
    assert caught.value.subject == what


def test_entry_points(through, monkeypatch):
    def install(target):
        def entry_points(group, name):
            assert group == "semprog.extensions"
            return [EntryPoint(name, target, group)]

        monkeypatch.setattr(lookup, "entry_points", entry_points)

    install("tests.formats.support:Tag")
    assert through("file", tagged(1), []).operations[0].op == Tag(1)
    install("tests.formats.support:Gone")
    with pytest.raises(FileError.ExtensionFailed, match="entry point"):
        through("file", tagged(1), [])


@every_format
def test_debug_ops_need_no_extensions(format, through):
    from semprog import debug

    def probed(x):
        debug.print("x", x)
        debug.check_finite(x, "x")
        return x

    program = build(probed, sp.f32[2])
    assert len(program.operations) == 2
    assert through(format, program, []).fingerprint == program.fingerprint


def test_a_family_is_never_imported():
    with pytest.raises(FileError.MissingExtension):
        sp.parse('program @p() { "this.v1"() return }')
    assert "this" not in sys.modules


@pytest.mark.parametrize("extensions", [Tag, "test.tag.v1", None, [3], [sp.ExtensionOp], Color])
def test_wrong_extensions(extensions):
    with pytest.raises(ArgumentError):
        sp.parse("program @p() { return }", extensions=extensions)


@data_formats
def test_what_cannot_be_saved(format, through):
    class Opaque(Tag):
        _unsavable = "it holds code"

    with pytest.raises(FileError.NotSavable, match="it holds code"):
        through(format, build_op(Opaque(), sp.f32[2]))
    with pytest.raises(FileError.NotSavable, match="dict key"):
        through(format, build(lambda x: {frozenset(): x}, sp.f32[2]))


@every_format
def test_a_custom_derivative_loses_only_its_rule(format, through):
    body = build(lambda x: -x, sp.f32[2])
    program = build_op(sp.ops.CustomDerivative((body,), "f", rule=print), sp.f32[2])
    copy = through(format, program)
    assert (copy.fingerprint, copy.operations[0].op.rule) == (program.fingerprint, None)


def test_no_format_imports_jax(tmp_path):
    script = f"""
import sys, semprog as sp
program = sp.parse("program @p(%x: f32[2]) {{ %y = neg(%x) return %y }}")
sp.save(sp.ProgramSpec.from_program(program).freeze(), {str(tmp_path / "p")!r})
sp.load({str(tmp_path / "p")!r})
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
