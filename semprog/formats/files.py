"""Saves and loads programs. The manifest holds each distinct step once, and columns of numbers."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import StrictInt

from semprog.errors import FileError, Location
from semprog.errors.argument import as_path, checked_call
from semprog.errors.location import Loc, resolve, scope_of, with_scope
from semprog.formats import container
from semprog.formats.assembly import assemble
from semprog.formats.coding import (
    Decoder,
    Fields,
    encode_header,
    encode_outline,
    encode_step,
    format_version,
    read_fragment,
)
from semprog.formats.description import (
    BlockDescription,
    Description,
    OpDescription,
    describe_program,
)
from semprog.formats.extensions import Extension, Extensions
from semprog.formats.records import InputSpec, Outline, Record, StepSpec
from semprog.ir import Program
from semprog.ir.arrays import Array, adopt, type_of
from semprog.ir.program import as_program

_T = TypeVar("_T")


class _Columns(Record):
    """A block, in which `steps` and `locations` hold positions in the tables of those names."""

    inputs: list[InputSpec]
    step_table: list[StepSpec]
    steps: list[StrictInt]
    operands: list[tuple[StrictInt, ...]]
    locations: list[StrictInt]
    outputs: list[StrictInt]
    own_bounds: dict[str, StrictInt] | None = None


class _Manifest(Outline):
    main: _Columns
    bodies: list[_Columns]
    location_table: list[tuple[str, StrictInt, StrictInt] | tuple[str, StrictInt, StrictInt, str]]
    tensors: list[str]
    bindings: list[tuple[StrictInt, StrictInt]]


@checked_call
def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Writes a program and its bindings to one file. A failure leaves any old file whole."""
    description, path = describe_program(as_program(program)), as_path(path)
    encoder = _Encoder(description.main)
    manifest = json.dumps(encoder.manifest(description), separators=(",", ":")).encode()
    tensors = [array.reshape(-1).view(np.uint8).data for array in encoder.tensors.items]
    container.write(path, manifest, tensors, format_version(description))


@checked_call
def load(path: str | os.PathLike[str], *, extensions: Iterable[Extension] = ()) -> Program:
    """Reads and checks a file that `save` wrote. Its bindings are mapped into memory, read-only.

    `extensions` supplies the extension ops and enums that the file names, as installed entry
    points do. Nothing that the file names is imported.
    """
    path, known = as_path(path), Extensions(extensions)
    manifest, data = container.read(path)
    try:
        return assemble(_decode(_read_manifest(manifest), data, known), known)
    except FileError.InvalidSpec as error:
        raise FileError.Corrupt(path, error.reason) from error


class _Pool(Generic[_T]):
    """Numbers things in the order in which they are first seen."""

    def __init__(self, key: Callable[[_T], Hashable]) -> None:
        self.items: list[_T] = []
        self._key = key
        self._positions: dict[Hashable, int] = {}

    def add(self, item: _T) -> int:
        position = self._positions.setdefault(self._key(item), len(self.items))
        if position == len(self.items):
            self.items.append(item)
        return position


class _Encoder:
    def __init__(self, main: BlockDescription) -> None:
        self._main, self._stored = main, dict[BlockDescription, int]()
        self.tensors = _Pool[Array](id)
        self._locations = _Pool[Any](lambda location: location)
        self._bodies: list[Fields] = []

    def manifest(self, description: Description) -> Fields:
        return encode_outline(description) | {
            "main": self._columns(description.main),
            "bodies": self._bodies,
            "bindings": [(input, self.tensors.add(x)) for input, x in description.bindings],
            "location_table": list(map(_encode_location, self._locations.items)),
            "tensors": [str(type_of(array)) for array in self.tensors.items],
        }

    def _columns(self, block: BlockDescription) -> Fields:
        steps = _Pool[OpDescription](id)
        return {
            **encode_header(block, self._main),
            "steps": list(map(steps.add, block.steps)),
            "step_table": [encode_step(step, self._array, self._body) for step in steps.items],
            "operands": block.operands,
            "locations": list(map(self._locations.add, block.locations)),
            "outputs": block.outputs,
        }

    def _array(self, array: Array) -> str:
        return f"@{self.tensors.add(array)}"

    def _body(self, block: BlockDescription) -> int:
        if block not in self._stored:
            self._bodies.append(self._columns(block))
            self._stored[block] = len(self._bodies) - 1
        return self._stored[block]


def _encode_location(loc: Loc) -> tuple[object, ...]:
    at = resolve(loc)
    return at.file, at.line, at.column, *filter(None, [scope_of(loc)])


def _read_manifest(text: bytes) -> _Manifest:
    try:
        fields = json.loads(text)  # Unlike pydantic's parser, this takes any string as a name.
    except (ValueError, RecursionError) as error:
        raise FileError.InvalidSpec(f"its manifest is not JSON ({error})") from None
    return _Manifest.model_validate(fields)


def _decode(manifest: _Manifest, data: memoryview, extensions: Extensions) -> Description:
    tensors = _map_tensors(manifest.tensors, data)
    locations = [with_scope(Location(*at[:3]), "".join(at[3:])) for at in manifest.location_table]
    decoder = Decoder(manifest, extensions, tensors)
    for body in manifest.bodies:
        decoder.add_body(_decode_block(body, decoder, locations))
    arrays = _look_up("tensor", tensors, [tensor for _, tensor in manifest.bindings])
    bindings = [(input, adopt(x)) for (input, _), x in zip(manifest.bindings, arrays, strict=True)]
    return decoder.description(_decode_block(manifest.main, decoder, locations), bindings)


def _decode_block(
    columns: _Columns, decoder: Decoder, locations: Sequence[Loc]
) -> BlockDescription:
    if not len(columns.steps) == len(columns.operands) == len(columns.locations):
        raise FileError.InvalidSpec("the columns of a block differ in length")
    bounded = decoder.enter(columns.own_bounds)
    table = [decoder.step(record, len(record.types or ())) for record in columns.step_table]
    steps = _look_up("step", table, columns.steps)
    if len(holders := [step for step in steps if step.bodies and step.op != "call"]) != len(
        set(holders)
    ):
        raise FileError.InvalidSpec("a step with bodies is used twice")
    places = _look_up("location", locations, columns.locations)
    return BlockDescription(
        decoder.inputs(columns.inputs),
        steps,
        columns.operands,
        places,
        columns.outputs,
        bounded=bounded,
    )


def _look_up(what: str, table: Sequence[_T], positions: Sequence[int]) -> list[_T]:
    if positions and not 0 <= min(positions) <= max(positions) < len(table):
        raise FileError.InvalidSpec(f"it names a {what} that it does not hold")
    return [table[position] for position in positions]


def _map_tensors(written: Sequence[str], data: memoryview) -> list[Array]:
    """Arrays of these types that lie in `data`, one after another."""
    known = {text: read_fragment("type", text) for text in set(written)}
    types = [known[text] for text in written]
    if not all(isinstance(extent, int) for type in types for extent in type.shape):
        raise FileError.InvalidSpec("a tensor has a symbolic extent")
    *starts, end = container.offsets([type.size * type.dtype.itemsize for type in types])
    if end != len(data):
        raise FileError.InvalidSpec("its tensors do not fill the space that they have")
    try:
        return [
            np.frombuffer(data, type.dtype.storage, type.size, start).reshape(type.shape)
            for type, start in zip(types, starts, strict=True)
        ]
    except ValueError:
        raise FileError.InvalidSpec("an empty tensor has an impossible shape") from None
