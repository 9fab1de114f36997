"""Files, text and JSON that earlier releases wrote keep their fingerprints and results for ever.

`extents.txt` holds many extents and guards as they were simplified and left undecided. It fails if
the simplifier, the prover or the notation changes, as users' files would.
"""

import hashlib
from dataclasses import replace

import numpy as np
import pytest

import semprog as sp
from semprog.ir.op import CORE_OPS
from semprog.types.dtypes import BY_NAME
from tests.formats import store
from tests.formats.store import STORED, results, unstored
from tests.formats.support import ATTRIBUTES, EXTENSIONS
from tests.support import assert_close

VERSION_1 = STORED / "version1.semprog"


def assert_stored_results(program, path):
    with np.load(path.with_suffix(".npz")) as expected:
        for actual, name in zip(results(program), expected, strict=True):
            assert_close(actual, expected[name])


def stored(*suffixes):
    paths = sorted(path for path in STORED.iterdir() if path.suffix in suffixes)
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def read(path, bindings=None):
    if path.suffix == ".semprog":
        return sp.load(path, extensions=EXTENSIONS)
    if path.suffix == ".txt":
        return sp.parse(path.read_text(), extensions=EXTENSIONS).with_bindings(bindings or {})
    spec = sp.ProgramSpec.model_validate_json(path.read_text())
    return spec.freeze(bindings, extensions=EXTENSIONS)


@stored(".semprog", ".txt", ".json")
def test_a_stored_program_keeps_its_fingerprint(path):
    program = read(path)
    assert program.fingerprint == path.with_suffix(".fingerprint").read_text().strip()
    assert sp.parse(str(program), extensions=EXTENSIONS).fingerprint == program.fingerprint


@stored(".npz")
@pytest.mark.parametrize("suffix", [".semprog", ".txt", ".json"])
def test_a_stored_program_gives_its_results(path, suffix):
    bindings = read(path.with_suffix(".semprog")).bindings
    assert_stored_results(read(path.with_suffix(suffix), bindings), path)


def test_an_op_that_changes_its_meaning_is_noticed():
    def swap(site):
        if isinstance(site.op, sp.ops.Compare) and site.op.direction == "ge":
            return site.builder.add_op(replace(site.op, direction="lt"), *site.operands)
        return None

    changed = sp.apply(read(VERSION_1), sp.rewrite(swap))
    with pytest.raises(AssertionError, match="Mismatched"):
        assert_stored_results(changed, VERSION_1)


def test_version_1_is_never_written_again():
    data = VERSION_1.read_bytes() + VERSION_1.with_suffix(".npz").read_bytes()
    assert hashlib.sha256(data).hexdigest()[:16] == "ed624e7c22e80f9d"
    names = "version1.txt", "version1.json", "version1.fingerprint", "extents.fingerprint"
    text = "".join((STORED / name).read_text() for name in names)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "481b6c23cda5d8af"


@pytest.mark.parametrize("suffix", [".semprog", ".json"])
def test_version_1_keeps_its_guards_locations_and_nests(suffix):
    program = read(VERSION_1.with_suffix(suffix), read(VERSION_1).bindings)
    assert sp.Guard(sp.dim("n", max=9) % 2, "==", 0) in program.guards
    assert program.operations[0].location == sp.Location("abs", 9)
    pair = {"a": np.zeros((2, 3), np.float32), "b": np.zeros(2, np.uint8)}
    _, none, spread, _ = sp.evaluate(program, pair=pair)["features"]
    assert (none, spread[0].tolist()) == (None, [[1, 1, 1]] * 2)


def test_everything_is_in_a_stored_file():
    assert not unstored(), "add a file with python -m tests.formats.store NAME"


def test_something_new_is_noticed(monkeypatch):
    monkeypatch.setattr(store, "CORE_OPS", {**CORE_OPS, "new_op": sp.ops.Neg})
    monkeypatch.setattr(store, "BY_NAME", {**BY_NAME, "f8": sp.u8})
    monkeypatch.setattr(store, "ATTRIBUTES", [*ATTRIBUTES, "new"])
    assert unstored() == {("new_op",), ("a dtype", "f8"), ("an attribute", '"new"')}
