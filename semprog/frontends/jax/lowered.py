"""The rules that JAX has for an extension op's lowering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from semprog.autodiff.rules import Extents
from semprog.backends.jax.tracer import strong
from semprog.frontends.jax.dimensions import Dimensions
from semprog.frontends.jax.importer import Importer
from semprog.frontends.jax.rules import ImportedRule
from semprog.frontends.jax.table import TRANSLATIONS
from semprog.ir import Builder, ExtensionOp
from semprog.ir.copying import require_guards
from semprog.ir.internal import table_of
from semprog.ir.nodes import make_node
from semprog.ir.op import extents_of, map_extents
from semprog.numpy._recording import current
from semprog.types import Extent, Guard, TensorType
from semprog.types.dims import dimensions
from semprog.types.dtypes import WIDE
from semprog.types.tensor import map_shape


def lowering_rule(
    op: ExtensionOp, types: Sequence[TensorType]
) -> tuple[ImportedRule, Sequence[Extent]]:
    """The rule and its sizes. JAX takes a symbolic size to be at least 1, which becomes a guard."""
    extents, table = (
        Extents([*(e for t in types for e in t.shape), *extents_of(op)]),
        table_of(current()),
    )
    node = make_node(map_extents(op, extents.own), tuple(map_shape(t, extents.own) for t in types))
    dims = Dimensions(dimensions(map(extents.own, extents.sizes)), node.guards)
    sized: Any = map_extents(node.op, dims.size)
    with jax.enable_x64(any(t.dtype.storage in WIDE for t in (*types, *node.result_types))):
        rule = ImportedRule(
            op.name,
            ["jvp", "vjp", "vmap"],
            lambda *arrays: list(map(strong, sized.lower(*arrays))),
            list(map(dims.abstract, node.operand_types)),
            Importer(Builder(), dims, TRANSLATIONS),
            table.here(),
        )
    by_name = dict(zip(extents.names, extents.sizes, strict=True))
    require_guards(
        table,
        [Guard(d, ">=", 1) for d in dimensions(e for t in types for e in t.shape)],
        table.here(),
    )
    return rule, [by_name[name] for name in rule.names]
