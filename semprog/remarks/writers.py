"""Writes remarks in LLVM's two file formats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum

from semprog.remarks.record import Remark, RemarkKind, in_quotes


class Format(Enum):
    """A file format for remarks."""

    YAML = "yaml"
    BITSTREAM = "bitstream"


def _arguments(remark: Remark) -> list[tuple[str, str]]:
    own = [("RemarkId", remark.id), *([("Remark", remark.message)] if remark.message else [])]
    related = [("RelatedTo", id) for id in remark.related]
    return [(key, str(value)) for key, value in (*own, *remark.args.items(), *related)]


def _scalar(text: str) -> str:
    """`text` as a YAML scalar on one line.

    LLVM's remark reader strips single quotes but undoes no escapes, so those are used where they
    need none. Other text takes the double quotes that any YAML reader reads exactly.
    """
    return f"'{text}'" if text.isprintable() and "'" not in text else in_quotes(text)


def _key(text: str) -> str:
    plain = text.isascii() and text.isidentifier() and text.lower() not in _YAML_WORDS
    return text if plain else _scalar(text)


_YAML_WORDS = {"true", "false", "null", "yes", "no", "on", "off", "debugloc"}


def write_yaml(remark: Remark) -> bytes:
    """One YAML document."""
    place = remark.location
    lines = [
        f"--- !{remark.kind.value}",
        f"Pass: {_scalar(remark.full_category or _UNKNOWN)}",
        f"Name: {_scalar(remark.name)}",
        f"DebugLoc: {{ File: {_scalar(place.file)}, Line: {place.line}, Column: {place.column} }}",
        f"Function: {_scalar(remark.function or _UNKNOWN)}",
        "Args:",
        *(f"  - {_key(key)}: {_scalar(value)}" for key, value in _arguments(remark)),
        "...\n",
    ]
    return "\n".join(lines).encode()


_UNKNOWN = "<unknown>"  # LLVM refuses a remark with no pass or function.
_KINDS = {RemarkKind.PASSED: 1, RemarkKind.MISSED: 2, RemarkKind.ANALYSIS: 3, RemarkKind.FAILURE: 6}
_INFO_BLOCK, _META_BLOCK, _REMARK_BLOCK = 0, 8, 9
_END_BLOCK, _ENTER_BLOCK, _DEFINE_ABBREVIATION, _RECORD, _FIRST_ABBREVIATION = range(5)
_OUTER_WIDTH, _WIDTH = 2, 3


class _Bits:
    """LLVM's generic bitstream, with blocks one level deep."""

    def __init__(self, magic: bytes) -> None:
        self.data = bytearray(magic)
        self._pending = self._count = 0

    def fixed(self, value: int, width: int) -> None:
        self._pending |= value << self._count
        self._count += width
        while self._count >= 32:
            self.data += (self._pending & 0xFFFFFFFF).to_bytes(4, "little")
            self._pending >>= 32
            self._count -= 32

    def variable(self, value: int, width: int) -> None:
        more = 1 << (width - 1)
        while value >= more:
            self.fixed(value % more | more, width)
            value //= more
        self.fixed(value, width)

    def align(self) -> None:
        self.fixed(0, -self._count % 32)

    @contextmanager
    def block(self, id: int) -> Iterator[None]:
        self.fixed(_ENTER_BLOCK, _OUTER_WIDTH)
        self.variable(id, 8)
        self.variable(_WIDTH, 4)
        self.align()
        self.fixed(0, 32)
        start = len(self.data)
        yield
        self.fixed(_END_BLOCK, _WIDTH)
        self.align()
        self.data[start - 4 : start] = ((len(self.data) - start) // 4).to_bytes(4, "little")

    def record(self, code: int, *operands: int) -> None:
        self.fixed(_RECORD, _WIDTH)
        for value in (code, len(operands), *operands):
            self.variable(value, 6)

    def blob(self, code: int, blob: bytes) -> None:
        self.fixed(_DEFINE_ABBREVIATION, _WIDTH)
        self.variable(2, 5)
        self.fixed(1, 1)  # The first operand is a literal: the record's code.
        self.variable(code, 8)
        self.fixed(0, 1)  # The second has an encoding: 5, a blob.
        self.fixed(5, 3)
        self.fixed(_FIRST_ABBREVIATION, _WIDTH)
        self.variable(len(blob), 6)
        self.align()
        self.data += blob + bytes(-len(blob) % 4)


def write_bitstream(remarks: Sequence[Remark], version: int) -> bytes:
    """A whole file. LLVM up to 21 reads container version 0, and later ones version 1."""
    strings: dict[str, int] = {}

    def intern(*texts: str) -> list[int]:
        return [strings.setdefault(text.replace("\0", "\\0"), len(strings)) for text in texts]

    blocks = [
        [
            (
                5,
                _KINDS[r.kind],
                *intern(r.name, r.full_category or _UNKNOWN, r.function or _UNKNOWN),
            ),
            (6, *intern(r.location.file), r.location.line, r.location.column),
            *((9, *intern(*pair)) for pair in _arguments(r)),
        ]
        for r in remarks
    ]
    table = "".join(f"{text}\0" for text in strings).encode(errors="backslashreplace")
    bits = _Bits(b"RMRK")
    with bits.block(_INFO_BLOCK):
        pass
    with bits.block(_META_BLOCK):
        bits.record(1, version, 2 - version)  # The container's version and type.
        bits.record(2, 0)  # The remarks' version.
        if version == 0:
            bits.blob(3, table)
    for records in blocks:
        with bits.block(_REMARK_BLOCK):
            for record in records:
                bits.record(*record)
    if version == 1:
        with bits.block(_META_BLOCK):
            bits.blob(3, table)
    return bytes(bits.data)
