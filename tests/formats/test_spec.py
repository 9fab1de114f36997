"""`ProgramSpec`: easy to break, and checked when it is used."""

import json

import numpy as np
import pytest

import semprog as sp
from semprog.errors import (
    ArgumentError,
    FileError,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
)
from semprog.formats import BindingSpec, OperationSpec
from tests.formats.support import nested
from tests.support import ROOT, build

Reference = ProgramStructuralError.InvalidValueReference
Order = ProgramStructuralError.InvalidSsaOrder


@pytest.fixture
def spec():
    return sp.ProgramSpec.from_program(build(lambda x, y: -(x + y), sp.f32[2], sp.f32[2]))


def test_the_schema_is_current():
    stored = json.loads((ROOT / "spec/program.schema.json").read_text())
    assert stored == sp.ProgramSpec.model_json_schema(), "see spec/files.md to write it again"


def test_a_spec_written_by_hand():
    spec = sp.ProgramSpec(
        inputs=[{"name": "x", "type": "f32[n]"}],
        operations=[OperationSpec(op="neg", operands=[0], results=[1])],
        outputs=[1, 0],
    )
    assert np.array_equal(sp.evaluate(spec.freeze(), [1.0]), [[-1], [1]])
    b = sp.Builder()
    negated, x = spec.import_into(b)
    assert sp.evaluate(b.freeze(negated * x), [3.0]) == -9


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("operands", [0, 9], Reference),
        ("operands", [-1, 0], Reference),
        ("results", [9], Reference),
        ("outputs", [4], Reference),
        ("operands", [0, 2], Order),
        ("results", [0], Order),
        ("results", [3], Order),
    ],
)
def test_structural_faults(spec, field, value, cause):
    setattr(spec if field == "outputs" else spec.operations[0], field, value)
    with pytest.raises(ProgramFinishError.StructuralValidation) as frozen:
        spec.freeze()
    b = sp.Builder()
    with pytest.raises(ProgramBuildError.InvalidImport) as imported:
        spec.import_into(b)
    assert type(frozen.value.source) is type(imported.value.source) is cause
    assert frozen.value.location.file == __file__
    assert not b.freeze(()).inputs


def test_inference_is_run_and_a_failed_import_adds_nothing(spec):
    b = sp.Builder(max_values=3)
    with pytest.raises(ProgramBuildError.TooManyValues):
        spec.import_into(b)
    spec.inputs[1].type = "i32[2]"
    with pytest.raises(ProgramBuildError.Metadata) as caught:
        spec.import_into(b)
    assert "operation 0 (add)" in caught.value.__notes__[0]
    assert not b.freeze(()).inputs


def test_bindings(spec):
    spec.bindings.append(BindingSpec(input=1, tensor="w"))
    assert spec.freeze({"w": [1.0, 2.0]}).bindings["x1"].tolist() == [1, 2]
    assert not spec.freeze().bindings
    with pytest.raises(ArgumentError.InvalidValue, match="'w'"):
        spec.freeze({})
    with pytest.raises(ProgramFinishError.BindingFinalization) as caught:
        spec.freeze({"w": 1.0})
    assert isinstance(caught.value.source, ProgramBindingError.RankMismatch)
    spec.bindings[0].input = 2
    with pytest.raises(ProgramFinishError.BindingFinalization) as caught:
        spec.freeze()
    assert isinstance(caught.value.source, ProgramBindingError.InvalidTarget)


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        ("outputs", [True], "ProgramSpec.outputs.0"),
        ("version", 3, "ProgramSpec.version"),
        ("inputs", [{"name": "x", "type": "f32["}] * 2, "in the type 'f32['"),
        ("nest", [{"kind": "tuple", "length": 2**62}], "lacks some of its children"),
        ("nest", [{"kind": "leaf"}] * 2, "more than one root"),
        ("nest", [{"kind": "none"}], "0 leaves for 1 values"),
        ("nest", [{"kind": "dict", "keys": ["1", "1.0"]}], "not distinct"),
        ("parameters", [{"name": "p", "nest": [{"kind": "leaf"}], "inputs": ["z"]}], "'z'"),
    ],
)
def test_malformed_fields(spec, field, value, reason):
    setattr(spec, field, value)
    with pytest.raises(FileError.InvalidSpec) as caught:
        spec.freeze()
    assert reason in caught.value.reason


@pytest.mark.parametrize("bodies", [[0, 0], [0, 2], [-1, 0]])
def test_a_body_has_one_user(bodies):
    spec = sp.ProgramSpec.from_program(nested(1))
    spec.operations[0].bodies = bodies
    with pytest.raises(FileError.InvalidSpec, match="body"):
        spec.freeze()


def test_no_pydantic_error_escapes():
    with pytest.raises(FileError.InvalidSpec, match="ProgramSpec.operations.0.op"):
        sp.ProgramSpec(operations=[{"op": 1}], outputs=[])
    with pytest.raises(FileError.InvalidSpec, match="OperationSpec.operand"):
        OperationSpec(op="neg", operand=[0])
    with pytest.raises(FileError.InvalidSpec, match="JSON"):
        sp.ProgramSpec.model_validate_json("{")
