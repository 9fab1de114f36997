"""What every variant offers, and which failure comes first."""

import copy
import dataclasses
import pickle
import subprocess
import sys
import traceback

import numpy as np
import pytest

import semprog as sp
from semprog import errors, ops
from semprog.errors import (
    ArgumentError,
    EffectResourceError,
    InferenceError,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
    SemanticTransformError,
    SemprogError,
)
from semprog.errors.base import _VARIANTS
from tests.core.support import Custom, refused, source_at
from tests.support import ROOT

MIRRORED = {
    "ProgramBuildError": {
        "ForeignValue": "",
        "ForeignImportRoot": "",
        "ForeignBindings": "",
        "UnsupportedControlFlow": "construct",
        "InvalidImport": "source",
        "BindingTargetNotInput": "",
        "GuardTargetNotOperationOutput": "",
        "DuplicateBinding": "",
        "TooManyValues": "",
        "Arity": "expected actual",
        "Metadata": "source",
        "OutputMetadataCount": "expected actual",
        "UndeclaredExtensionEffects": "family",
        "UndeclaredExtensionAliases": "family",
        "InvalidEffectResource": "family source",
        "AliasOutOfBounds": "output output_count input input_count",
        "ExternalScalarWithoutIdentity": "dtype site",
        "AliasCoverage": "expected actual",
    },
    "ProgramQueryError": {"ForeignValue": ""},
    "ProgramStructuralError": {"InvalidValueReference": "", "InvalidSsaOrder": ""},
    "ProgramBindingError": {
        "InvalidTarget": "",
        "DTypeMismatch": "expected actual",
        "RankMismatch": "expected actual",
        "ExactExtentMismatch": "axis expected actual",
        "UpperBoundExceeded": "axis bound actual",
    },
    "ProgramFinishError": {
        "ForeignOutput": "",
        "StructuralValidation": "source",
        "BindingFinalization": "source",
    },
    "SemanticTransformError": {
        "Build": "source",
        "Finish": "source",
        "ForeignReturnedValue": "",
        "DroppedBindings": "",
        "Rejected": "reason",
    },
    "EffectResourceError": {"InvalidFamily": ""},
}


def test_mirrored_variants_have_their_fields_in_order():
    assert sum(map(len, MIRRORED.values())) == 35
    for enum, variants in MIRRORED.items():
        for name, fields in variants.items():
            assert getattr(getattr(errors, enum), name).__match_args__ == tuple(fields.split())


def sample(field):
    if field.name == "source":
        is_system = "OSError" in field.type
        return OSError(5, "broken") if is_system else ProgramStructuralError.InvalidSsaOrder()
    return 7 if field.type.startswith("int") else f"<{field.name}>"


@pytest.mark.parametrize("code", _VARIANTS)
def test_variant(code):
    enum_name, name = code.split(".")
    enum = getattr(errors, enum_name)
    cls = getattr(enum, name)
    assert enum_name in errors.__all__
    assert issubclass(cls, enum) and issubclass(enum, SemprogError)
    assert pickle.loads(pickle.dumps(cls)) is cls

    given = {f.name: sample(f) for f in dataclasses.fields(cls) if not f.kw_only}
    error = cls(*given.values())
    assert (error.code, error.args) == (code, tuple(given.values()))
    assert source_at(error.location) == "error = cls(*given.values())" or "source" in given
    assert error.location.file == __file__
    assert {key: getattr(error, key) for key in cls.__match_args__} == given
    assert error.__cause__ is given.get("source")
    assert cls(**given).message == error.message
    assert str(error) == f"{error.message}\n  at {error.location}"
    assert f"semprog.errors.{code}: " in "".join(traceback.format_exception_only(error))

    error.add_note("a note")
    for other in (pickle.loads(pickle.dumps(error)), copy.copy(error), copy.deepcopy(error)):
        assert type(other) is cls
        assert (str(other), repr(other), other.__notes__) == (str(error), repr(error), ["a note"])
        assert other.__cause__ is getattr(other, "source", None)


def test_enums_declare_exactly_their_variants():
    for enum in {cls.__bases__[0] for cls in _VARIANTS.values()}:
        declared = {f"{enum.__name__}.{name}" for name in enum.__annotations__ if name[0].isupper()}
        assert declared == {code for code, cls in _VARIANTS.items() if issubclass(cls, enum)}


def test_match_by_position_and_by_keyword():
    match ProgramFinishError.BindingFinalization(ProgramBindingError.RankMismatch(2, 1)):
        case ProgramFinishError.BindingFinalization(ProgramBindingError.DTypeMismatch()):
            found = None
        case ProgramFinishError.BindingFinalization(
            source=ProgramBindingError.RankMismatch(2, actual=actual)
        ):
            found = actual
    assert found == 1


def test_a_bad_index_is_metadata_and_an_index_error():
    b = sp.Builder()
    x = b.input("x", sp.f32[2])
    with refused(ProgramBuildError.Metadata, b) as caught:
        x[2]
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, IndexError)
        assert (type(error).__name__, error.code) == ("Metadata", "ProgramBuildError.Metadata")
        assert source_at(error.location) == "x[2]"


def test_wrappers_show_their_source():
    source = ProgramBuildError.Arity(2, 1)
    assert SemanticTransformError.Build(source).message == source.message
    assert SemanticTransformError.Rejected().reason


def test_an_enum_itself_has_a_location():
    assert ProgramBuildError("mine").location.file == __file__


def test_location_passes_over_the_standard_library():
    with refused(ArgumentError.WrongType):
        dataclasses.replace(ops.Transpose((0,)), permutation="a")


def test_the_innermost_located_block_places_an_error():
    b = sp.Builder()
    x, outer, inner = b.input("x", sp.f32[2]), sp.Location("m.dsl", 1), sp.Location("m.dsl", 2)
    for mistake in (lambda: x[2], lambda: x + "a", lambda: b.add_op(ops.Add(), x)):
        with pytest.raises(SemprogError) as caught, b.located(outer), b.located(inner):
            mistake()
        assert caught.value.location == inner


@pytest.mark.parametrize("location", ["m.dsl:1", sp.Location(ROOT, 1), sp.Location("m.dsl", "1")])
def test_a_malformed_location_is_refused(location):
    with refused(ArgumentError.WrongType), sp.Builder().located(location):
        pass


def test_order_of_failures_in_add_op():
    b = sp.Builder(max_values=1)
    x, foreign = b.input("x", sp.f32[2]), sp.Builder().input("x", sp.f32[2])
    nameless, E = sp.DType.external(np.uint8)[2], ProgramBuildError
    op = Custom(effects=None, aliases=None, infer=lambda x: 1 / 0)
    with refused(E.ForeignValue, b):
        b.add_op(op, x, foreign)
    with refused(E.Arity, b):
        b.add_op(op, x, x)
    for variant, mend in [
        (E.UndeclaredExtensionEffects, {"effects": lambda: [sp.Effect.read(sp.Resource("bad"))]}),
        (E.InvalidEffectResource, {"effects": []}),
        (E.UndeclaredExtensionAliases, {"aliases": lambda: [sp.Resource("bad")]}),
        (E.InvalidEffectResource, {"aliases": [sp.Alias.view_of(0, 1)] * 2}),
        (E.AliasOutOfBounds, {"aliases": [sp.Alias.fresh(0)] * 2}),
        (E.AliasCoverage, {"aliases": [sp.Alias.fresh(0)]}),
        (E.Metadata, {"infer": lambda x: [nameless] * 2}),
        (E.OutputMetadataCount, {"infer": lambda x: [nameless]}),
        (E.ExternalScalarWithoutIdentity, {"infer": lambda x: [x]}),
        (E.TooManyValues, {}),
    ]:
        with refused(variant, b):
            b.add_op(op, x)
        op = dataclasses.replace(op, **mend)


def test_order_of_failures_in_bind():
    b, other = sp.Builder(), sp.Builder()
    x = b.input("x", sp.f32[2])
    b.bind(x, np.zeros(3, np.int8))
    for variant, target in [
        (ProgramBuildError.ForeignValue, -other.input("x", sp.f32[2])),
        (ProgramBuildError.BindingTargetNotInput, -x),
        (ProgramBuildError.DuplicateBinding, x),
    ]:
        with refused(variant, b):
            b.bind(target, "not an array")


def test_order_of_failures_in_import():
    source, other = (sp.trace(lambda x: -x, sp.f32[2]) for _ in range(2))
    b = sp.Builder(max_values=1)
    with refused(ProgramBuildError.ForeignBindings, b):
        b.import_program(source, other.outputs, bindings=other.bindings)
    with refused(ProgramBuildError.ForeignImportRoot, b):
        b.import_program(source, other.outputs, bindings=source.bindings)
    with refused(ProgramBuildError.TooManyValues, b):
        b.import_program(source, source.outputs)


def test_order_of_failures_in_freeze():
    b, E = sp.Builder(), ProgramBindingError
    x = b.input("x", sp.f32[2, sp.upto(3), 4])
    y = x[:, -1]
    b.bind(x, np.zeros(1, np.int8))
    with refused(ProgramFinishError.ForeignOutput, b):
        b.freeze([y, sp.Builder().input("x", sp.f32[2])])
    for variant, fields, shape in [
        (E.DTypeMismatch, (sp.f32, sp.i8), (1,)),
        (E.RankMismatch, (3, 1), (1, 4, 1)),
        (E.ExactExtentMismatch, (0, 2, 1), (2, 4, 1)),
        (E.UpperBoundExceeded, (1, 3, 4), (2, 0, 1)),
        (E.ExactExtentMismatch, (2, 4, 1), (2, 0, 4)),
        (E.GuardViolated, (x.shape[1] >= 1, {"x.1": 0}), (2, 1, 4)),
    ]:
        with refused(ProgramFinishError.BindingFinalization, b) as caught:
            b.freeze(y)
        assert (type(caught.value.source), caught.value.source.args) == (variant, fields)
        b.unbind(x)
        b.bind(x, np.zeros(shape, np.float32))
    assert b.freeze(y).outputs == (y,)


@pytest.mark.parametrize("family", ["", "a", ".v1", "a.v", "a.v1 ", "a.v1\n", "a.v\u0661", None])
def test_malformed_families(family):
    with refused(EffectResourceError.InvalidFamily):
        sp.Resource(family)


def test_metadata_holds_its_cause_and_names_the_operands():
    b = sp.Builder()
    x, y = b.input("x", sp.f32[2]), b.input("y", sp.i32[2])
    with refused(ProgramBuildError.Metadata, b) as caught:
        b.add_op(ops.Add(), x, y)
    assert isinstance(caught.value.source, InferenceError.DTypeMismatch)
    assert caught.value.__cause__ is caught.value.source
    assert caught.value.message.startswith("add(f32[2], i32[2])")


TYPED = """
from typing import assert_type
from semprog.errors import ProgramBindingError as B, ProgramFinishError as F, SemprogError

def rank(error: B.RankMismatch) -> int:
    return error.expected

def look(error: SemprogError) -> None:
    try:
        raise B.RankMismatch(2, actual=1, input="x")
    except B.RankMismatch as caught:
        assert_type(caught.location.line, int)
        rank(caught)
    match error:
        case F.BindingFinalization(source=B.RankMismatch(expected, actual=actual)):
            assert_type((expected, actual), tuple[int, int])
    B.RankMismatch("two", 1)  # type: ignore[arg-type]
"""


def test_variants_are_typed(tmp_path):
    pytest.importorskip("mypy")
    config = tmp_path / "mypy.ini"  # Only the errors are read, which keeps this quick.
    config.write_text(
        "[mypy]\nstrict = True\nfollow_imports = skip\nignore_missing_imports = True\n"
        "[mypy-semprog.errors.*]\nfollow_imports = silent\n"
    )
    command = ["mypy", "--config-file", config, "--cache-dir", tmp_path, "-c", TYPED]
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_error_that_is_its_own_cause_is_raised():
    def function(x):
        try:
            x + "text"
        except SemprogError as error:
            raise error from error

    with pytest.raises(ArgumentError.WrongType):
        sp.trace(function, sp.f32[2])


def test_a_block_leaves_a_wrapped_error_at_the_thing_at_fault():
    b = sp.Builder()
    x = b.input("x", sp.f32[2])
    with b.located(sp.Location("model.dsl", 3)):
        b.bind(x, np.zeros(5, np.float32))
    later = b.located(sp.Location("model.dsl", 9))
    with pytest.raises(ProgramFinishError.BindingFinalization) as caught, later:
        b.freeze(x)
    assert caught.value.location.line == caught.value.source.location.line == 3


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (sp.Location, "Location"),
        (sp.Resource, "Resource"),
        (sp.Effect, "Effect"),
        (sp.Effect.write, "Effect.write"),
        (sp.Alias, "Alias"),
        (sp.Alias.view_of, "Alias.view_of"),
        (sp.remarks.emit, "emit"),
        (sp.numpy.shape, "shape"),
        (lambda: sp.f32(2, 3), "f32"),
    ],
)
def test_a_call_of_the_wrong_form_is_typed(function, name):
    with refused(ArgumentError.Signature) as caught:
        function()
    assert caught.value.function == name
