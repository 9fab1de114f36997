"""Program files: tensors, atomic writes, and damage of every kind."""

import errno
import json
import mmap
import os
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
from semprog.errors import ArgumentError, FileError, SemprogError
from semprog.formats import container
from semprog.types.dtypes import BY_NAME
from tests.formats.support import EXTENSIONS, model, noise
from tests.support import build, type_of


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A file that tests only read."""
    path = tmp_path_factory.mktemp("files") / "sound.semprog"
    sp.save(model(), path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "p.semprog"


def bound(*arrays):
    program = build(lambda *inputs: inputs, *map(type_of, arrays))
    return program.with_bindings({f"x{i}": array for i, array in enumerate(arrays)})


def test_every_dtype_and_shape_is_mapped_bit_for_bit(path):
    arrays = [noise(d, shape) for d in BY_NAME.values() for shape in [(3, 5), (), (2, 0)]]
    sp.save(bound(*arrays), path)
    for array, loaded in zip(arrays, sp.load(path).bindings.values(), strict=True):
        assert (type_of(loaded), loaded.tobytes()) == (type_of(array), array.tobytes())
        assert isinstance(loaded.base.base.obj, mmap.mmap)
        assert not loaded.size or loaded.ctypes.data % 64 == 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            loaded.flags.writeable = True


def test_an_external_scalar(path):
    b = sp.Builder()
    x = b.input("x", sp.DType.external(sp.u8, identity="test.byte.v1")[2])
    b.bind(x, np.array([1, 2], np.uint8))
    sp.save(program := b.freeze(x), path)
    loaded = sp.load(path)
    assert (loaded.fingerprint, loaded.bindings["x"].tolist()) == (program.fingerprint, [1, 2])


def test_a_shared_array_is_stored_once(path):
    weights = bound(np.ones(10_000, np.float32)).bindings["x0"]
    sp.save(bound(weights, weights), path)
    loaded = sp.load(path)
    assert path.stat().st_size < weights.nbytes + 1000
    assert loaded.bindings["x0"] is loaded.bindings["x1"]
    assert np.array_equal(pickle.loads(pickle.dumps(loaded)).bindings["x1"], weights)


def test_a_long_chain_costs_a_few_bytes_an_operation(path):
    def chain(x):
        for _ in range(20_000):
            x = -x
        return x

    sp.save(program := build(chain, sp.f32[2]), path)
    assert sp.load(path).fingerprint == program.fingerprint
    assert path.stat().st_size < 20_000 * 13


def test_saving_over_a_loaded_file(path):
    sp.save(bound(np.arange(5000)), path)
    first = sp.load(path)
    contents = path.read_bytes()
    sp.save(first, path)
    assert path.read_bytes() == contents
    sp.save(bound(np.zeros(1)), path)
    assert np.array_equal(first.bindings["x0"], np.arange(5000))


def test_saving_keeps_links_and_permissions(path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    sp.save(bound(np.ones(1)), link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, len(sp.load(path).bindings)) == (0o600, 1)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(path, monkeypatch, failure):
    def fail(_):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(FileError.Unwritable if isinstance(failure, OSError) else KeyboardInterrupt):
        sp.save(model(), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


def test_wrong_paths(tmp_path):
    with pytest.raises(FileError.NotFound, match="missing"):
        sp.load(tmp_path / "missing")
    with pytest.raises(FileError.Unreadable, match="directory"):
        sp.load(tmp_path)
    for target in (tmp_path, tmp_path / "missing" / "p", f"{tmp_path}/new/", f"{tmp_path}/new/."):
        with pytest.raises(FileError.Unwritable):
            sp.save(model(), target)
    with pytest.raises(ArgumentError):
        sp.save(tmp_path / "p", model())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", [1, "a\0", "a\ud800"], ids=ascii)
def test_what_no_file_can_be_called(path):
    with pytest.raises(ArgumentError, match="path"):
        sp.save(model(), path)
    with pytest.raises(ArgumentError, match="path"):
        sp.load(path)


@pytest.mark.parametrize(
    ("damage", "error", "words"),
    [
        (lambda data: b"", FileError.UnknownFormat, "empty"),
        (lambda data: pickle.dumps([1]), FileError.UnknownFormat, "sp.save"),
        (lambda data: str(model()).encode(), FileError.UnknownFormat, "sp.parse"),
        (lambda data: data[:4], FileError.Truncated, "4 bytes"),
        (lambda data: data[:-1], FileError.Truncated, "cut short"),
        (lambda data: data + b"\n", FileError.Corrupt, "after its end"),
        (lambda data: data[:-60] + b"\xff" + data[-59:], FileError.Corrupt, "checksum"),
        (lambda data: data[:8] + struct.pack("<Q", 3) + data[16:], FileError.NewerVersion, "3"),
    ],
)
def test_damage_is_named(sound, path, damage, error, words):
    path.write_bytes(damage(sound.read_bytes()))
    with pytest.raises(error, match=words):
        sp.load(path, extensions=EXTENSIONS)


def test_no_changed_byte_goes_unnoticed(sound, path):
    data = sound.read_bytes()
    for position in [*range(64), *range(64, len(data), 61)]:
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        with pytest.raises(FileError):
            sp.load(path, extensions=EXTENSIONS)


def test_the_limit_on_structure(sound, path, monkeypatch):
    monkeypatch.setattr(container, "MAX_MANIFEST", 100)
    with pytest.raises(FileError.LimitExceeded):
        sp.load(sound)
    with pytest.raises(FileError.LimitExceeded):
        sp.save(model(), path)


@pytest.mark.parametrize(
    "manifest", [b"", b"\xff", b"[" * 10**5, b"{}", b"9" * 10**4], ids=range(5)
)
def test_a_manifest_that_is_not_one(path, manifest):
    container.write(str(path), manifest, [])
    with pytest.raises(FileError.Corrupt):
        sp.load(path)


def slots(data):
    """Each container in some JSON, with each of its keys."""
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


@settings(max_examples=settings().max_examples * 6)
@given(data=st.data())
def test_a_fuzzed_manifest_gives_a_program_or_a_typed_error(sound, data):
    text, tensors = container.read(str(sound))
    manifest = json.loads(text)
    holder, key = data.draw(st.sampled_from(list(slots(manifest))))
    alike = [h[k] for h, k in slots(json.loads(text)) if type(h[k]) is type(holder[key])]
    odd = [None, -1, 2**70, "", [], {}, "@0", "@9", "f32[n]", f"f32[0, {2**62}, {2**62}]"]
    holder[key] = data.draw(st.sampled_from(alike) | st.sampled_from(odd))
    path = sound.with_name("fuzzed")
    container.write(str(path), json.dumps(manifest).encode(), [tensors])
    try:
        program = sp.load(path, extensions=EXTENSIONS)
    except SemprogError as error:
        assert error.message
    else:
        assert sp.parse(str(program), extensions=EXTENSIONS).fingerprint == program.fingerprint
