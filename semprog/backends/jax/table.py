"""The rule of every core op."""

from semprog.backends.jax import (
    contraction,
    control,
    convolution,
    creation,
    dynamic,
    elementwise,
    fft,
    indexing,
    linalg,
    random,
    reduction,
    shape,
    sorting,
    special,
    window,
)
from semprog.backends.rules import Rules

RULES: Rules = {
    **contraction.RULES,
    **control.RULES,
    **convolution.RULES,
    **creation.RULES,
    **dynamic.RULES,
    **elementwise.RULES,
    **fft.RULES,
    **indexing.RULES,
    **linalg.RULES,
    **random.RULES,
    **reduction.RULES,
    **shape.RULES,
    **sorting.RULES,
    **special.RULES,
    **window.RULES,
}
