"""Custom rules that JAX has: each is traced at the sizes of the import, and imported too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from semprog.autodiff.rules import BATCH
from semprog.errors import LoweringError, SemprogError
from semprog.errors.base import blame
from semprog.errors.location import Loc, with_scope
from semprog.frontends.jax.dimensions import Dimensions, abstract
from semprog.ir import Program
from semprog.ir.arrays import Array
from semprog.ir.custom import CustomRule, Mask, Programs, RuleKind
from semprog.types.dims import dim

if TYPE_CHECKING:
    from semprog.frontends.jax.importer import Importer

_CLOSURE = "its custom rule closes over a traced value; pass that as an argument"


class ImportedRule(CustomRule):
    """JAX's rules for a function of flat arrays, of which it closes over the first `closed_over`.

    Where a rule closes over one of the `shared` arrays, it reads the operand at that position.
    """

    def __init__(
        self,
        label: str,
        kinds: Iterable[RuleKind],
        function: Callable[..., Sequence[Any]],
        avals: Sequence[Any],
        importer: Importer,
        loc: Loc,
        closed_over: int = 0,
        shared: Mapping[int, Array] | None = None,
    ) -> None:
        moving = [inexact and i >= closed_over for i, inexact in enumerate(_inexact(avals))]
        super().__init__(
            label, kinds, (d.name or "" for d in importer.dims.variables.values()), moving
        )
        self._function, self._avals, self._importer = function, avals, importer.detached()
        self._loc, self._closed_over, self._shared = loc, closed_over, shared or {}
        self._x64, self._mesh = jax.enable_x64.value, jax.sharding.get_abstract_mesh()

    def refusal(self, kind: RuleKind, reason: str) -> SemprogError:
        return blame(super().refusal(kind, reason), self._loc)

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        try:
            with (
                jax.core.eval_context(),
                jax.enable_x64(self._x64),
                jax.sharding.use_abstract_mesh(self._mesh),
            ):
                if kind == "vmap":
                    return (self._mapped(mask, size),)
                return (self._pushed(mask),) if kind == "jvp" else self._pulled(mask)
        except jax.errors.UnexpectedTracerError as error:
            raise self.refusal(kind, _CLOSURE) from error
        except LoweringError:
            raise
        except Exception as error:  # A rule is a user's code, and JAX has no one class either.
            said = (
                error.message if isinstance(error, SemprogError) else str(error).partition("\n")[0]
            )
            raise self.refusal(
                kind, f"its rule failed: {self._importer.dims.renamed(said)}"
            ) from error

    def _program(
        self, function: Callable[..., Any], avals: Sequence[Any], dims: Dimensions | None = None
    ) -> Program:
        with jax.default_matmul_precision(None):  # It is for calls to decide.
            jaxpr = jax.make_jaxpr(function)(*avals)
        if any(isinstance(constant, jax.core.Tracer) for constant in jaxpr.consts):
            raise jax.errors.UnexpectedTracerError(_CLOSURE)
        return self._importer.detached(dims).program(jaxpr, self._shared, with_scope(self._loc, ""))

    def _partial(self, mask: Mask, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
        """A function of the moving operands, which gives the inexact results and then all."""

        def function(*primals: Any) -> tuple[list[Any], Sequence[Any]]:
            given = iter(primals)
            results = self._function(
                *(next(given) if moves else x for x, moves in zip(operands, mask, strict=True))
            )
            return list(compress(results, _inexact(results))), results

        return function, list(compress(operands, mask))

    def _pushed(self, mask: Mask) -> Program:
        def push(*values: Any) -> list[Any]:
            function, primals = self._partial(mask, values[: len(mask)])
            _, tangents, results = jax.jvp(
                function, primals, list(values[len(mask) :]), has_aux=True
            )
            return [*results, *tangents]

        return self._program(push, [*self._avals, *compress(self._avals, mask)])

    def _pulled(self, mask: Mask) -> Programs:
        traces: list[tuple[list[Any], list[Any], Any]] = []

        def forward(*operands: Any) -> list[Any]:
            function, primals = self._partial(mask, operands)
            varying, pull, results = jax.vjp(function, *primals, has_aux=True)
            leaves, structure = jax.tree.flatten(pull)
            residuals = [*operands[: self._closed_over], *leaves]
            avals = ([abstract(jax.typeof(x)) for x in xs] for xs in (residuals, varying))
            traces.append((next(avals), next(avals), structure))
            return [*results, *residuals]

        first = self._program(forward, self._avals)
        residuals, seeds, structure = traces[-1]

        def backward(*values: Any) -> Any:
            pull = structure.unflatten(values[self._closed_over : len(residuals)])
            return pull(list(values[len(residuals) :]))

        return first, self._program(backward, [*residuals, *seeds])

    def _mapped(self, mask: Mask, size: Any) -> Program:
        dims = None
        if size is None:
            if self.names:
                raise self.refusal(
                    "vmap", "at symbolic sizes, its rule needs a batch of a fixed size"
                )
            size = (dims := Dimensions([dim(BATCH)])).sizes[BATCH]
        pairs = zip(self._avals, mask, strict=True)
        avals = [jax.ShapeDtypeStruct((size, *x.shape), x.dtype) if has else x for x, has in pairs]
        return self._program(
            jax.vmap(self._function, tuple(0 if has else None for has in mask)), avals, dims
        )


def _inexact(values: Iterable[Any]) -> Mask:
    return tuple(jnp.issubdtype(x.dtype, jnp.inexact) for x in values)
