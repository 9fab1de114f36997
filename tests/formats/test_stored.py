"""Files that earlier releases wrote load, and give the same results, for ever."""

import numpy as np
import pytest

import semprog as sp
from semprog.ir.attributes import write_attribute
from semprog.ir.op import CORE_OPS
from tests.formats.store import STORED, results, stored_ops
from tests.formats.support import ATTRIBUTES, EXTENSIONS, Tag
from tests.support import assert_close


@pytest.mark.parametrize("path", sorted(STORED.glob("*.semprog")), ids=lambda path: path.stem)
def test_a_stored_file_gives_its_results(path):
    program = sp.load(path, extensions=EXTENSIONS)
    with np.load(path.with_suffix(".npz")) as expected:
        for actual, name in zip(results(program), expected, strict=True):
            assert_close(actual, expected[name])
    assert sp.parse(str(program), extensions=EXTENSIONS).fingerprint == program.fingerprint


def test_version_1_keeps_its_attributes_guards_and_nest():
    program = sp.load(STORED / "version1.semprog", extensions=EXTENSIONS)
    (tag,) = (operation.op for operation in program.operations if type(operation.op) is Tag)
    assert write_attribute(tag.value) == write_attribute(tuple(ATTRIBUTES[: len(tag.value)]))
    assert sp.Guard(sp.dim("n", max=9) % 2, "==", 0) in program.guards
    assert program.unflatten(program.outputs).keys() == {"features", "ops"}


def test_every_op_is_in_a_stored_file():
    assert CORE_OPS.keys() <= stored_ops(), "add one with python -m tests.formats.store NAME"
