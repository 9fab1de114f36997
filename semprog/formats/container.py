"""The bytes of a program file: a header, a manifest and aligned tensors. See `spec/files.md`."""

from __future__ import annotations

import hashlib
import mmap
import os
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import BinaryIO

from semprog.errors import FileError
from semprog.formats.disk import reading, replacing, writing

MAGIC = b"\x89SEMPROG"
VERSION = 2
ALIGNMENT = 64
MAX_MANIFEST = 2**30
"""The most bytes in a manifest."""

_PREFIX = struct.Struct("<8sQ32s")
"""The magic, the version, and the SHA-256 of all that follows."""
_SIZES = struct.Struct("<QQ")
"""The sizes of the file and of the manifest."""
_HEADER_SIZE = _PREFIX.size + _SIZES.size


def offsets(sizes: Sequence[int]) -> list[int]:
    """Where each of some aligned sections starts, and where the last one's padding ends."""
    return list(accumulate((size + -size % ALIGNMENT for size in sizes), initial=0))


def write(path: str, manifest: bytes, tensors: Sequence[memoryview], version: int = 1) -> None:
    """Writes a whole file, or leaves what is at `path` as it was."""
    _limit_manifest(len(manifest))
    sections = [memoryview(manifest), *tensors]
    size = _HEADER_SIZE + offsets(list(map(len, sections)))[-1]
    chunks = [memoryview(_SIZES.pack(size, len(manifest)))]
    for section in sections:
        chunks += section, memoryview(bytes(-len(section) % ALIGNMENT))
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    with writing(path), replacing(path) as file:
        file.write(_PREFIX.pack(MAGIC, version, digest.digest()))
        file.writelines(chunks)


def read(path: str) -> tuple[bytes, memoryview]:
    """The manifest of a sound file, and a read-only map of its tensors."""
    with reading(path), open(path, "rb") as file:
        checksum, length = _read_header(path, file)
        file.seek(_PREFIX.size)  # Reading leaves the tensors out of this process's memory.
        if hashlib.file_digest(file, "sha256").digest() != checksum:
            raise FileError.Corrupt(path, "its checksum does not match its contents")
        contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    sections = contents[_HEADER_SIZE:]
    return bytes(sections[:length]), sections[offsets([length])[-1] :]


def has_magic(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a program file, even one that is cut short."""
    return bool(start) and MAGIC.startswith(start[: len(MAGIC)])


def _read_header(path: str, file: BinaryIO) -> tuple[bytes, int]:
    """The checksum and the manifest's size."""
    header = file.read(_HEADER_SIZE)
    if not has_magic(header):
        reason = "sp.save did not write it (for a program's text, use sp.parse)"
        raise FileError.UnknownFormat(path, reason if header else "it is empty")
    if len(header) < _HEADER_SIZE:
        raise FileError.Truncated(path, _HEADER_SIZE, len(header))
    _, version, checksum = _PREFIX.unpack_from(header)
    size, length = _SIZES.unpack_from(header, _PREFIX.size)
    if version > VERSION:
        raise FileError.NewerVersion(path, version, VERSION)
    if version == 0 or _HEADER_SIZE + length > size:
        raise FileError.Corrupt(path, "its header is impossible")
    if (actual := file.seek(0, os.SEEK_END)) < size:
        raise FileError.Truncated(path, size, actual)
    if actual > size:
        raise FileError.Corrupt(path, f"it has {actual - size} bytes after its end")
    _limit_manifest(length)
    return checksum, length


def _limit_manifest(length: int) -> None:
    if length > MAX_MANIFEST:
        raise FileError.LimitExceeded("the size of the structure in bytes", MAX_MANIFEST)
