"""Undoes what `sp.lower` adds to keep XLA from seeing through a value, as it will add that again.

Those equations are barriers, and branches whose predicate is always true.
"""

from typing import Any

from semprog.backends.jax.workarounds.rewrites import HIDING
from semprog.frontends.jax.equation import Translations


def only_hides(eqn: Any) -> bool:
    """Whether an equation is one of those, or comes from differentiating or batching one."""
    return eqn.primitive.name in TRANSLATIONS and HIDING in str(eqn.source_info.name_stack)


TRANSLATIONS: Translations = {
    "cond": lambda e, _, *operands: e.call(e.params["branches"][-1], *operands),
    "optimization_barrier": lambda e, *operands: operands,
}
