"""Walks a jaxpr, and adds the translation of each equation to a builder."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from semprog._cache import Cache
from semprog.errors import FrontendError, ProgramBuildError
from semprog.errors.base import blame
from semprog.errors.location import Loc, caller_loc, join_scopes, scope_of, with_scope
from semprog.frontends.jax import cures, derivatives, keys, opaque, placement
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.equation import Equation, Translations, Untranslatable
from semprog.frontends.jax.locations import equation_loc, equation_scope
from semprog.frontends.jax.versions import open_jaxpr
from semprog.frontends.jax.words import from_jax, is_key
from semprog.ir import Builder, Program, Value
from semprog.ir.arrays import Array
from semprog.ir.block import Block
from semprog.ir.custom import CustomRule
from semprog.ir.internal import index_of, table_of
from semprog.ir.program import make_program
from semprog.ir.regions import Callee
from semprog.ir.transaction import Transaction
from semprog.ops import BroadcastInDim
from semprog.types import Guard, TensorType
from semprog.types.tensor import write_types


def _jaxprs_in(item: Any) -> Iterator[Any]:
    if hasattr(item, "eqns"):
        yield item
    elif isinstance(item, tuple | list):
        for inner in item:
            yield from _jaxprs_in(inner)


class Importer:
    """One import into one builder."""

    def __init__(
        self, builder: Builder, dims: Dimensions, translations: Translations, *, calls: bool = False
    ) -> None:
        self.builder, self.dims, self._translations = builder, dims, translations
        self._bound: dict[int, Value] = {}
        """The input that stands for each closed-over array, by the array's identity."""
        self.arrays: dict[Value, Array] = {}
        """The closed-over array that each of those inputs stands for."""
        self._keeps_location, self.calls = False, calls
        self.callees: dict[object, tuple[Callee, Any]] = {}
        """The body that each jaxpr has become, with the jaxpr."""
        self.rules: dict[object, CustomRule] = {}
        """The rule of each equation that has one. It keeps its equation alive."""
        self.bodies = Cache[object, Program](4096)

    def run(self, jaxpr: Any, operands: Sequence[Value], *, locations: bool = True) -> list[Value]:
        """Imports a whole function. The arrays that it closes over become bindings."""
        self._keeps_location = not locations
        with self.builder:
            self._bind_constants(jaxpr, set(), dict(self.arrays))
            return self.call(jaxpr, operands)

    def detached(self, dims: Dimensions | None = None) -> Importer:
        """A like importer with a builder of its own, which does not keep this one's alive."""
        return Importer(Builder(), dims or self.dims, self._translations)

    def program(self, jaxpr: Any, shared: Mapping[int, Array], loc: Loc) -> Program:
        """A jaxpr as a function that fills the builder, whose dimensions are this import's.

        Where it closes over one of the `shared` arrays, it reads the input at that position.
        """
        table, types = table_of(self.builder), map(self.dims.type_of, jaxpr.in_avals)
        inputs = [table.value(table.add_input(f"arg{i}", t, loc)) for i, t in enumerate(types)]
        for constant in open_jaxpr(jaxpr)[2]:
            same = (inputs[i] for i, array in shared.items() if _same(array, _contents(constant)))
            if (found := next(same, None)) is not None:
                self._bound[id(constant)] = found
        with self.builder, table.pinned(loc):
            block = Block(table, map(index_of, self.call(jaxpr, inputs)))
        table.close()
        return make_program(block)

    @contextmanager
    def sealed(self) -> Iterator[None]:
        """Within this, closed-over arrays become literals, since a sealed body captures nothing."""
        outer, self._bound = self._bound, {}
        try:
            yield
        finally:
            self._bound = outer

    def call(self, jaxpr: Any, operands: Sequence[Value]) -> list[Value]:
        inner, variables, constants = open_jaxpr(jaxpr)
        given = [
            self._bound[id(c)] if id(c) in self._bound else self._literal(c) for c in constants
        ]
        known: dict[Any, Any] = dict(zip(variables, (*given, *operands), strict=True))

        def read(atom: Any) -> Value:
            if isinstance(atom, Literal):
                return self._literal(atom.val, getattr(atom.aval, "dtype", None))
            return known[atom]  # type: ignore[no-any-return]

        table = table_of(self.builder)
        outer, scope = table.loc, scope_of(table.here())
        try:
            for eqn in inner.eqns:
                table.loc = self._located(eqn, outer, scope)
                results = self._translate(eqn, [read(atom) for atom in eqn.invars])
                known.update(zip(eqn.outvars, results, strict=True))
            return [read(atom) for atom in inner.outvars]
        except Untranslatable as error:
            raise blame(error, table.here()) from error.__cause__
        finally:
            table.loc = outer

    def _located(self, eqn: Any, outer: Loc | None, scope: str) -> Loc | None:
        """An equation's own line or else the outer one, within the scopes that JAX had open."""
        loc, own = self._loc_of(eqn), "" if self._keeps_location else equation_scope(eqn)
        if not (scope := join_scopes(scope, own)):
            return loc or outer
        return with_scope(loc or outer or caller_loc(), scope)

    def _loc_of(self, eqn: Any) -> Loc | None:
        return None if self._keeps_location else equation_loc(eqn)

    def _bind_constants(self, jaxpr: Any, seen: set[int], earlier: Mapping[Value, Array]) -> None:
        """Binds each closed-over array, unless one of the `earlier` inputs has its contents."""
        inner, _, constants = open_jaxpr(jaxpr)
        for constant in constants:
            same = (x for x, array in earlier.items() if _same(array, _contents(constant)))
            if (found := next(same, None)) is not None:
                self._bound[id(constant)] = found
            elif id(constant) not in self._bound and (array := _contents(constant)).ndim:
                name = f"constant.{len(self.arrays)}"
                while name in table_of(self.builder).inputs:
                    name += "'"
                value = self.builder.input(name, TensorType(array.dtype, array.shape))
                self.builder.bind(value, array, weight=False)
                self._bound[id(constant)] = value
                self.arrays[value] = table_of(self.builder).bindings[name].array
        for eqn in inner.eqns:
            name = eqn.primitive.name
            if name in self._translations and name not in derivatives.TRANSLATIONS:
                for nested in _jaxprs_in(tuple(eqn.params.values())):
                    if id(nested) not in seen:
                        seen.add(id(nested))
                        self._bind_constants(nested, seen, earlier)

    def _literal(self, constant: Any, dtype: Any = None) -> Value:
        array = _contents(constant)
        exact = dtype is None or is_key(dtype) or dtype == jax.dtypes.float0
        return self.builder.constant(array if exact else array.astype(dtype))

    def _translate(self, eqn: Any, operands: list[Value]) -> Sequence[Value]:
        e = Equation(self, eqn)
        translate = (cures.TRANSLATIONS if cures.only_hides(eqn) else self._translations).get(
            e.name
        )
        if e.name in keys.WORD_BY_WORD and any(is_key(v.aval.dtype) for v in eqn.invars):
            translate = keys.word_by_word
        if translate is None:
            return opaque.carry(e, operands, "it has no translation")
        try:
            with Transaction(table_of(self.builder)):
                return placement.with_out_sharding(e, self._conform(e, translate(e, *operands)))
        except (Untranslatable, ProgramBuildError.Metadata) as error:
            return opaque.carry(e, operands, getattr(error, "reason", error.message))

    def _conform(self, e: Equation, given: Value | Sequence[Value]) -> list[Value]:
        """A translation's results, with their extents in the form that JAX gives them."""
        results = [given] if isinstance(given, Value) else given
        if not isinstance(results, Sequence) or not all(isinstance(x, Value) for x in results):
            raise self._wrong(e, repr(given))
        if len(results) != len(e.result_types) or not all(map(_fits, results, e.result_types)):
            raise self._wrong(e, write_types(x.type for x in results))
        return [
            x if x.type is type else e.emit(BroadcastInDim(type.shape, tuple(range(x.ndim))), x)
            for x, type in zip(results, e.result_types, strict=True)
        ]

    def _wrong(self, e: Equation, actual: str) -> FrontendError:
        error = FrontendError.WrongTranslation(e.name, write_types(e.result_types), actual)
        return blame(error, table_of(self.builder).here())


def _fits(value: Value, type: TensorType) -> bool:
    if value.dtype != type.dtype or value.ndim != type.ndim:
        return False
    pairs = zip(value.shape, type.shape, strict=True)
    return all(a == b or Guard(a, "==", b).decide() is not False for a, b in pairs)


def _contents(constant: Any) -> Array:
    if isinstance(constant, jax.core.Tracer):
        reason = "it belongs to a surrounding JAX transformation; pass it as an argument"
        raise Untranslatable("a closed-over tracer", reason)
    if isinstance(constant, jax.Ref):
        raise Untranslatable("a closed-over reference", "a program's values never change")
    return np.asarray(from_jax(constant))


def _same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
