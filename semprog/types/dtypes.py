"""Element types: fifteen built-in ones, and scalars that are defined outside semprog."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

import ml_dtypes
import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe

if TYPE_CHECKING:
    from semprog.types.tensor import AxisLike, TensorType

Kind: TypeAlias = Literal["bool", "signed", "unsigned", "float", "complex", "external"]

_FAMILY = re.compile(r".+\.v[0-9]+", re.DOTALL)


def is_family(name: object) -> bool:
    """Whether `name` is a versioned name such as `"demo.log.v1"`."""
    return isinstance(name, str) and _FAMILY.fullmatch(name) is not None


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """The type of a tensor's elements. A built-in one equals its NumPy dtype.

    Indexing makes a tensor type: `f32[2, "n"]`, or `f32[()]` for a scalar.
    """

    name: str
    kind: Kind
    storage: np.dtype[Any]
    """The NumPy dtype of the arrays that hold such elements."""
    identity: str | None = None

    def __new__(cls, *args: object, **kwargs: object) -> DType:
        if len(args) + len(kwargs) < 3:
            raise ArgumentError.Signature("DType", "use one such as sp.f32, or DType.external")
        return super().__new__(cls)

    @staticmethod
    @checked_call
    def external(storage: DTypeLike, *, identity: str | None = None) -> DType:
        """A scalar that only extension ops understand, kept in arrays of dtype `storage`."""
        held = as_dtype(storage)
        if held.kind == "external":
            raise ArgumentError.InvalidValue("storage", "a built-in dtype", held.name)
        if identity is None:
            return DType(f"external({held})", "external", held.storage)
        if not is_family(identity):
            expected = "a versioned name such as 'pkg.name.v1'"
            raise ArgumentError.InvalidValue("identity", expected, describe(identity))
        name = f"external({held}, {json.dumps(identity)})"
        return DType(name, "external", held.storage, identity)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype, through which NumPy and JAX accept a built-in `DType`."""
        if self.kind == "external":
            raise AttributeError(f"{self} is not a NumPy dtype; see its storage")
        return self.storage

    @property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return self.storage.itemsize

    @checked_call
    def __getitem__(self, shape: AxisLike | tuple[AxisLike, ...]) -> TensorType:
        from semprog.types.tensor import TensorType  # noqa: PLC0415 (types are made of dtypes)

        return TensorType(self, shape if isinstance(shape, tuple | list) else (shape,))

    __iter__ = None

    if not TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
            reason = "write a type as sp.f32[2, 3], and convert with snp.asarray(x, dtype)"
            raise ArgumentError.Signature(self.name, reason)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self.name == other.name
        return isinstance(other, np.dtype | type) and _from_numpy(other) is self

    def __hash__(self) -> int:
        return hash(self.storage)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        if self.kind == "external":
            return DType, (self.name, self.kind, self.storage, self.identity)
        return as_dtype, (self.name,)


DTypeLike: TypeAlias = DType | np.dtype[Any] | type | str
"""A `DType`, a dtype of NumPy or JAX, or the name of either."""

BY_NAME: dict[str, DType] = {}
BY_STORAGE: dict[np.dtype[Any], DType] = {}


def _built_in(name: str, kind: Kind, storage: type) -> DType:
    dtype = BY_NAME[name] = BY_STORAGE[np.dtype(storage)] = DType(name, kind, np.dtype(storage))
    return dtype


bool_ = _built_in("bool", "bool", np.bool_)
i8 = _built_in("i8", "signed", np.int8)
i16 = _built_in("i16", "signed", np.int16)
i32 = _built_in("i32", "signed", np.int32)
i64 = _built_in("i64", "signed", np.int64)
u8 = _built_in("u8", "unsigned", np.uint8)
u16 = _built_in("u16", "unsigned", np.uint16)
u32 = _built_in("u32", "unsigned", np.uint32)
u64 = _built_in("u64", "unsigned", np.uint64)
f16 = _built_in("f16", "float", np.float16)
bf16 = _built_in("bf16", "float", ml_dtypes.bfloat16)
f32 = _built_in("f32", "float", np.float32)
f64 = _built_in("f64", "float", np.float64)
c64 = _built_in("c64", "complex", np.complex64)
c128 = _built_in("c128", "complex", np.complex128)

WIDE = frozenset({i64, u64, f64, c128})
"""The dtypes that JAX narrows unless its x64 flag is set."""

PYTHON_DEFAULTS: dict[type, DType] = {bool: bool_, int: i32, float: f32, complex: c64}

BREADTH = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}
"""Orders the kinds: a number of one kind is also a number of each broader one."""

INTEGER: tuple[Kind, ...] = ("signed", "unsigned")
FLOAT: tuple[Kind, ...] = ("float",)
INEXACT: tuple[Kind, ...] = ("float", "complex")
BITS: tuple[Kind, ...] = ("bool", *INTEGER)
REAL: tuple[Kind, ...] = (*INTEGER, "float")
ORDERED: tuple[Kind, ...] = ("bool", *REAL)
NUMBER: tuple[Kind, ...] = (*REAL, "complex")
ANY: tuple[Kind, ...] = ("bool", *NUMBER)


def _from_numpy(dtype: Any) -> DType | None:
    if isinstance(dtype, type) and dtype in PYTHON_DEFAULTS:
        return PYTHON_DEFAULTS[dtype]
    try:
        return None if dtype is None else BY_STORAGE.get(np.dtype(dtype).newbyteorder("="))
    except (TypeError, ValueError, SyntaxError):
        return None


def as_dtype(dtype: object) -> DType:
    """The `DType` for one of ours, NumPy's or JAX's, or a name. Python's types mean 32 bits."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, np.dtype) and dtype in BY_STORAGE:
        return BY_STORAGE[dtype]
    if isinstance(dtype, str) and dtype in BY_NAME:
        return BY_NAME[dtype]
    if isinstance(dtype, np.dtype | type | str) and (found := _from_numpy(dtype)):
        return found
    raise ArgumentError.WrongType("a dtype", f"one of {', '.join(BY_NAME)}", describe(dtype))


def real_part(dtype: DType) -> DType:
    """The dtype of a complex dtype's parts; any other dtype itself."""
    return {c64: f32, c128: f64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    """The complex dtype whose precision is that of f32, f64, c64 or c128."""
    return c128 if real_part(dtype) == f64 else c64
