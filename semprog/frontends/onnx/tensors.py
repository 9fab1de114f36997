"""ONNX's tensors and element types, and tensors whose elements are known at import."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import semprog.numpy as snp
from semprog.errors import OnnxError
from semprog.ir import Value
from semprog.types import Dim, DType, Extent, Shape

Array: TypeAlias = NDArray[Any]

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: snp.bool_,
    TensorProto.INT8: snp.int8,
    TensorProto.INT16: snp.int16,
    TensorProto.INT32: snp.int32,
    TensorProto.INT64: snp.int64,
    TensorProto.UINT8: snp.uint8,
    TensorProto.UINT16: snp.uint16,
    TensorProto.UINT32: snp.uint32,
    TensorProto.UINT64: snp.uint64,
    TensorProto.FLOAT16: snp.float16,
    TensorProto.BFLOAT16: snp.bfloat16,
    TensorProto.FLOAT: snp.float32,
    TensorProto.DOUBLE: snp.float64,
    TensorProto.COMPLEX64: snp.complex64,
    TensorProto.COMPLEX128: snp.complex128,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int, subject: str) -> DType:
    """The dtype for one of ONNX's element types, which `subject` has."""
    if code in DTYPES:
        return DTYPES[code]
    if code not in TensorProto.DataType.values() or code == TensorProto.UNDEFINED:
        raise OnnxError.InvalidModel(f"{subject} has the unknown element type {code}")
    raise OnnxError.UnsupportedFeature(
        subject, f"there is no dtype for {TensorProto.DataType.Name(code)}"
    )


def array_of(tensor: TensorProto, subject: str) -> Array:
    """The elements of a stored tensor."""
    dtype_of(tensor.data_type, subject)
    if tensor.data_location == TensorProto.EXTERNAL:
        raise OnnxError.UnsupportedFeature(
            subject, "its data is in another file; import the model by path"
        )
    if any(size < 0 for size in tensor.dims):
        raise OnnxError.InvalidModel(f"{subject} has a negative size")
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise OnnxError.InvalidModel(f"{subject} is damaged: {error}") from error


@dataclass(frozen=True)
class Ratio:
    """A float that is worked out from sizes."""

    top: Extent
    bottom: Extent = 1
    """It is positive, and a power of two unless the float is rounded."""
    roundings: int = 0
    """With any, the float is only near this fraction. The two have one floor and one ceiling."""

    @staticmethod
    def of(x: Ratio | Extent | float) -> Ratio:
        if isinstance(x, float):
            return Ratio(*x.as_integer_ratio())
        return x if isinstance(x, Ratio) else Ratio(x)


@dataclass(frozen=True, eq=False)
class Known:
    """A tensor whose elements are numbers or extents. It enters the program only when used."""

    array: Array
    """The elements. They are Python objects only if one of them is a `Dim` or a `Ratio`."""
    dtype: DType

    @staticmethod
    def of(array: Array) -> Known:
        """A tensor of numbers."""
        return Known(array, DTYPES[helper.np_dtype_to_tensor_dtype(array.dtype)])

    @staticmethod
    def of_extents(extents: Any, dtype: DType = snp.int64) -> Known:
        """A tensor of an extent, or of nested lists or an array of them."""
        array = np.array(extents, object)
        symbolic = any(isinstance(element, Dim | Ratio) for element in array.flat)
        return Known(array if symbolic else array.astype(dtype.storage), dtype)

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def symbolic(self) -> bool:
        return bool(self.array.dtype == object)

    def extents(self) -> Iterator[object]:
        """What the elements are made of, if they are symbolic."""
        for x in self.array.flat if self.symbolic else ():
            yield from (x.top, x.bottom) if isinstance(x, Ratio) else (x,)


Tensor: TypeAlias = Value | Known


def value_of(tensor: Tensor) -> Value:
    """The tensor as a value of the current builder."""
    if isinstance(tensor, Value):
        return tensor
    return snp.asarray(tensor.array.tolist() if tensor.symbolic else tensor.array, tensor.dtype)
