"""Walks a jaxpr, and adds the translation of each equation to a builder."""

from __future__ import annotations

import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from semprog.errors import FrontendError, ProgramBuildError
from semprog.errors.location import Site
from semprog.frontends.jax import keys, opaque
from semprog.frontends.jax.dimensions import Dimensions, is_key
from semprog.frontends.jax.equation import Equation, Translations, Untranslatable
from semprog.frontends.jax.versions import open_jaxpr
from semprog.ir import Builder, Program, Value
from semprog.ir.nests import flat_tuple
from semprog.ir.table import Transaction
from semprog.ops import BroadcastInDim
from semprog.types import Guard, TensorType
from semprog.types.tensor import write_types

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(jax.__file__).parent),
    str(Path(__file__).parents[2]),
    "<frozen",
)


@cache
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def _user_site(eqn: Any) -> Site | None:
    traceback = eqn.source_info.traceback
    frames = zip(*traceback.raw_frames(), strict=True) if traceback else ()
    return next((frame for frame in frames if not _is_library(frame[0].co_filename)), None)


def _jaxprs_in(item: Any) -> Iterator[Any]:
    if hasattr(item, "eqns"):
        yield item
    elif isinstance(item, tuple | list):
        for inner in item:
            yield from _jaxprs_in(inner)


class Importer:
    """One import into one builder."""

    def __init__(self, builder: Builder, dims: Dimensions, translations: Translations) -> None:
        self.builder, self.dims, self._translations = builder, dims, translations
        self._bound: dict[int, Value] = {}
        self._keeps_location = False

    def run(self, jaxpr: Any, operands: Sequence[Value], *, locations: bool = True) -> list[Value]:
        """Imports a whole function. The arrays that it closes over become bindings."""
        self._keeps_location = not locations
        with self.builder:
            self._bind_constants(jaxpr, set())
            return self.call(jaxpr, operands, traced_now=True)

    def detached(self) -> Importer:
        """An importer with the same dimensions, which does not keep this builder alive."""
        return Importer(Builder(), self.dims, self._translations)

    def program(self, function: Callable[..., Any], types: Sequence[TensorType]) -> Program:
        """A JAX function as a body of its own, whose dimensions are this import's."""
        other = self.detached()
        inputs = [other.builder.input(f"arg{i}", type) for i, type in enumerate(types)]
        with jax.core.eval_context():
            jaxpr = jax.make_jaxpr(function)(*map(self.dims.abstract, types))
        outputs = other.run(jaxpr, inputs)
        table = other.builder._table
        arrays = {name: array for name, (array, _) in table.bindings.items()}
        indices = [output._index for output in outputs]
        return Program._of(table, indices, flat_tuple(len(indices))).with_bindings(arrays)

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """Within this, closed-over arrays become literals, since a sealed body captures nothing."""
        outer, self._bound = self._bound, {}
        try:
            yield
        finally:
            self._bound = outer

    def expand(self, function: Callable[..., Any], operands: Sequence[Value]) -> list[Value]:
        jaxpr = jax.make_jaxpr(function)(*(self.dims.abstract(x.type) for x in operands))
        return self.call(jaxpr, operands)

    def call(
        self, jaxpr: Any, operands: Sequence[Value], *, traced_now: bool = False
    ) -> list[Value]:
        inner, variables, constants = open_jaxpr(jaxpr)
        given = [
            self._bound.get(id(c)) if id(c) in self._bound else self._literal(c) for c in constants
        ]
        known: dict[Any, Any] = dict(zip(variables, (*given, *operands), strict=True))

        def read(atom: Any) -> Value:
            if isinstance(atom, Literal):
                return self._literal(atom.val, atom.aval.dtype)
            return known[atom]  # type: ignore[no-any-return]

        table = self.builder._table
        outer = table.site, self._keeps_location
        # JAX caches the jaxprs of its own functions, with the lines of whoever called them first.
        source = str(inner.debug_info.func_src_info).rpartition(" at ")[2]
        shared = not traced_now and source.startswith(str(Path(jax.__file__).parent))
        self._keeps_location |= shared
        try:
            for eqn in inner.eqns:
                table.site = outer[0] if self._keeps_location else _user_site(eqn) or outer[0]
                results = self._translate(eqn, [read(atom) for atom in eqn.invars])
                known.update(zip(eqn.outvars, results, strict=True))
            return [read(atom) for atom in inner.outvars]
        finally:
            table.site, self._keeps_location = outer

    def _bind_constants(self, jaxpr: Any, seen: set[int]) -> None:
        inner, _, constants = open_jaxpr(jaxpr)
        for constant in constants:
            if id(constant) not in self._bound and (array := _contents(constant)).ndim:
                name = f"constant.{len(self._bound)}"
                while name in self.builder._table.inputs:
                    name += "'"
                value = self.builder.input(name, TensorType(array.dtype, array.shape))
                self.builder.bind(value, array)
                self._bound[id(constant)] = value
        for eqn in inner.eqns:
            if not eqn.primitive.name.startswith("custom_"):
                for nested in _jaxprs_in(tuple(eqn.params.values())):
                    if id(nested) not in seen:
                        seen.add(id(nested))
                        self._bind_constants(nested, seen)

    def _literal(self, constant: Any, dtype: Any = None) -> Value:
        array = _contents(constant)
        exact = dtype is None or is_key(dtype) or dtype == jax.dtypes.float0
        return self.builder.constant(array if exact else array.astype(dtype))

    def _translate(self, eqn: Any, operands: list[Value]) -> Sequence[Value]:
        e = Equation(self, eqn)
        translate = self._translations.get(e.name)
        if e.name in keys.WORD_BY_WORD and any(is_key(v.aval.dtype) for v in eqn.invars):
            translate = keys.word_by_word
        if translate is None:
            return opaque.carry(e, operands, "it has no translation")
        try:
            with Transaction(self.builder._table):
                return self._conform(e, translate(e, *operands))
        except (Untranslatable, ProgramBuildError.Metadata) as error:
            return opaque.carry(e, operands, getattr(error, "reason", error.message))

    def _conform(self, e: Equation, given: Value | Sequence[Value]) -> list[Value]:
        """A translation's results, with their extents in the form that JAX gives them."""
        results = [given] if isinstance(given, Value) else given
        if not isinstance(results, Sequence) or not all(isinstance(x, Value) for x in results):
            raise FrontendError.WrongTranslation(e.name, write_types(e.result_types), repr(given))
        if len(results) != len(e.result_types) or not all(map(_fits, results, e.result_types)):
            actual = write_types(x.type for x in results)
            raise FrontendError.WrongTranslation(e.name, write_types(e.result_types), actual)
        return [
            x if x.type is type else e.emit(BroadcastInDim(type.shape, tuple(range(x.ndim))), x)
            for x, type in zip(results, e.result_types, strict=True)
        ]


def _fits(value: Value, type: TensorType) -> bool:
    if value.dtype != type.dtype or value.ndim != type.ndim:
        return False
    pairs = zip(value.shape, type.shape, strict=True)
    return all(a == b or Guard(a, "==", b).decide() is not False for a, b in pairs)


def _contents(constant: Any) -> np.ndarray[Any, Any]:
    if isinstance(constant, jax.core.Tracer):
        reason = "it belongs to a surrounding JAX transformation; pass it as an argument"
        raise Untranslatable("a closed-over tracer", reason)
    if isinstance(constant, jax.Array) and is_key(constant.dtype):
        constant = jax.random.key_data(constant)
    array = np.asarray(constant)
    return np.zeros(array.shape, bool) if array.dtype == jax.dtypes.float0 else array
