"""Arrays on the command line: `.npy`, `.npz` and safetensors files, and numbers written out."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from os.path import exists
from pathlib import Path
from typing import Any

import click
import numpy as np
import safetensors

from semprog.cli.files import STREAM, read_bytes, shown, write_bytes
from semprog.errors import FileError, ProgramBindingError
from semprog.errors.escaping import printable
from semprog.formats.arrays import FORMATS, Named
from semprog.ir import Program
from semprog.ir.arrays import Array, type_of
from semprog.ir.internal import block_of, signature_of
from semprog.types.dtypes import BY_NAME


def read_arguments(words: Iterable[str], program: Program) -> dict[str, Any]:
    """A call's arguments by name. Those without one go to the unbound inputs that are left."""
    inputs = block_of(program).inputs
    named, unnamed = read_named(words, inputs)
    left = [name for name in inputs if name not in named and name not in program.bindings]
    if len(unnamed) > len(left):
        counts = f"more arrays without a name ({len(unnamed)}) than inputs left ({len(left)})"
        raise click.ClickException(f"there are {counts}; a bound input needs NAME=ARRAY")
    return named | dict(zip(left, unnamed, strict=False))


def read_named(words: Iterable[str], inputs: Collection[str]) -> tuple[dict[str, Any], list[Any]]:
    """The arrays that have names, and the rest. Each word is `NAME=SOURCE` or a source."""
    named: dict[str, Any] = {}
    unnamed: list[Any] = []
    for word in words:
        name, source = _split(word, inputs)
        found = _read(source)
        if name is not None:
            found = {name: _pick(found, name, source) if isinstance(found, dict) else found}
        if not isinstance(found, dict):
            unnamed.append(found)
        elif repeated := named.keys() & found:
            raise ProgramBindingError.RepeatedArgument(min(repeated))
        else:
            named |= found
    return named, unnamed


def _split(word: str, inputs: Collection[str]) -> tuple[str | None, str]:
    """The input that a word names, if any, and its source. Either may itself hold a `=`."""
    names = [name for name in inputs if word.startswith(f"{name}=")]
    if not names and ("=" not in word or exists(word)):
        return None, word
    name = max(names, key=len, default=word.partition("=")[0])
    return name, word[len(name) + 1 :]


def _pick(arrays: Named, name: str, source: str) -> Array:
    """A file's array of this name, or its only one."""
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if name not in arrays:
        raise click.ClickException(f"{shown(source)!r} has no {name!r}, only {list(arrays)}")
    return arrays[name]


def _read(source: str) -> Any:
    """Numbers, an array, or a dict of arrays by name."""
    with suppress(ValueError, RecursionError):
        if isinstance(numbers := json.loads(source), int | float | list):
            return numbers
    if not (source == STREAM or Path(source).suffix in ARRAY_SUFFIXES or exists(source)):
        examples = "2.5, true, NaN, -Infinity or [1,2]"
        message = f"{source!r} is neither a file nor numbers in JSON, such as {examples}"
        raise click.ClickException(message)
    data = read_bytes(source)
    is_safetensors = Path(source).suffix == ".safetensors"
    try:
        return _read_safetensors(data) if is_safetensors else _read_numpy(data)
    except Exception as error:  # What these libraries raise for a bad file has no common base.
        kind = "safetensors" if is_safetensors else ".npy or .npz"
        message = f"{shown(source)!r} is not a sound {kind} file of numbers that semprog supports"
        raise click.ClickException(message) from error


def _read_numpy(data: bytes) -> Array | dict[str, Array]:
    found = np.load(io.BytesIO(data), allow_pickle=False)
    return found if isinstance(found, np.ndarray) else dict(found)


def _read_safetensors(data: bytes) -> dict[str, Array]:
    # `safetensors.numpy.load` knows no bfloat16. The format's dtypes are ours, in capitals.
    return {
        name: np.frombuffer(x["data"], BY_NAME[x["dtype"].lower()].storage).reshape(x["shape"])
        for name, x in safetensors.deserialize(data)  # type: ignore[no-untyped-call]
    }


ARRAY_SUFFIXES = tuple(FORMATS)


def _output_names(program: Program) -> list[str]:
    """Each output's path in its nest: `output` alone, `output.0` in a tuple, or a dict's key."""
    paths = (
        p if p and isinstance(p[0], str) else ("output", *p)
        for p in signature_of(program).nest.paths()
    )
    return [".".join(map(str, path)) for path in paths]


def _print(names: Iterable[str], arrays: Iterable[Array]) -> None:
    for name, array in zip(names, arrays, strict=True):
        click.echo(f"{printable(name)}: {type_of(array)}\n{array}")


def output_writer(path: str, program: Program) -> Callable[[Iterable[Array]], None]:
    """What prints or saves the program's outputs. A file that cannot hold them is refused now."""
    suffix, names = Path(path).suffix, _output_names(program)
    if path == STREAM:
        return partial(_print, names)
    write, lacking, reserved = FORMATS[suffix]
    if suffix == ".npy" and len(names) != 1:
        raise FileError.NotSavable(f"{len(names)} outputs", "a .npy file holds one; use .npz")
    if len(set(names)) != len(names):
        raise FileError.NotSavable(f"the outputs {names}", "two have the same name")
    for name in names:
        if reserved and re.search(reserved, name):
            raise FileError.NotSavable(f"the output {name!r}", f"{suffix} cannot hold that name")
    if any(y.dtype == lacking for y in program.outputs):
        other = next(other for other, format in FORMATS.items() if format.lacking != lacking)
        raise FileError.NotSavable(f"a {lacking} output", f"{suffix} cannot hold it; use {other}")
    return lambda arrays: write_bytes(path, write(dict(zip(names, arrays, strict=True))))
