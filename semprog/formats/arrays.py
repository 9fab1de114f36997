"""Writes named arrays in NumPy's formats, and as safetensors."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from semprog.errors import FileError
from semprog.ir.arrays import Array
from semprog.types import DType
from semprog.types.dtypes import bf16, c128

Named = Mapping[str, Array]


def _npy(arrays: Named) -> bytes:
    (array,) = arrays.values()
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _npz(arrays: Named) -> bytes:
    # `np.savez` takes names as keywords, and so refuses those of its own parameters.
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", _npy({name: array}))
    return file.getvalue()


def _safetensors(arrays: Named) -> bytes:
    return safetensors.numpy.save({name: np.array(x, order="C") for name, x in arrays.items()})


class _Format(NamedTuple):
    write: Callable[[Named], bytes]
    lacking: DType
    """The dtype that it cannot hold."""
    reserved: str | None = None
    """A pattern for the names that it cannot hold."""


FORMATS = {
    ".npy": _Format(_npy, bf16),
    ".npz": _Format(_npz, bf16, r"\x00"),
    ".safetensors": _Format(_safetensors, c128, r"\A__metadata__\Z"),
}


def suffix_for(arrays: Named) -> str:
    """That of a format which can hold these arrays."""
    dtypes = {x.dtype for x in arrays.values()}
    for suffix in (".npz", ".safetensors"):
        if FORMATS[suffix].lacking.storage not in dtypes:
            return suffix
    raise FileError.NotSavable("the arrays", "no one format holds both bf16 and c128")
