"""Undoes what `sp.lower` adds to keep XLA from seeing through a value, as it will add that again.

Those equations are barriers, branches whose predicate is always true, and what wraps those.
"""

from typing import Any

from semprog.backends.jax.workarounds.options import WATCHING
from semprog.backends.jax.workarounds.rewrites import HIDING
from semprog.frontends.jax.equation import Translations


def only_hides(eqn: Any) -> bool:
    """Whether an equation is one of those, or comes from differentiating or batching one."""
    name = eqn.primitive.name
    mark = WATCHING if name == "stop_gradient" else HIDING
    return name in TRANSLATIONS and mark in str(eqn.source_info.name_stack)


TRANSLATIONS: Translations = {
    "cond": lambda e, _, *operands: e.call(e.params["branches"][-1], *operands),
    "custom_jvp_call": lambda e, *operands: e.call(e.params["call_jaxpr"], *operands),
    **dict.fromkeys(("optimization_barrier", "stop_gradient"), lambda e, *operands: operands),
}
