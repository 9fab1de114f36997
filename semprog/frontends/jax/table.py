"""The translation of every primitive that semprog knows, and of those that users register."""

from semprog.frontends.jax import (
    complex_order,
    contraction,
    control,
    convolution,
    creation,
    derivatives,
    elementwise,
    fft,
    indexing,
    keys,
    linalg,
    parameters,
    placement,
    random,
    reduction,
    shape,
    sorting,
    special,
    window,
)
from semprog.frontends.jax.equation import Translations

_BUILT_IN: Translations = {
    **control.TRANSLATIONS,
    **creation.TRANSLATIONS,
    **derivatives.TRANSLATIONS,
    **keys.TRANSLATIONS,
    **contraction.TRANSLATIONS,
    **convolution.TRANSLATIONS,
    **elementwise.TRANSLATIONS,
    **fft.TRANSLATIONS,
    **indexing.TRANSLATIONS,
    **linalg.TRANSLATIONS,
    **placement.TRANSLATIONS,
    **random.TRANSLATIONS,
    **reduction.TRANSLATIONS,
    **shape.TRANSLATIONS,
    **sorting.TRANSLATIONS,
    **special.TRANSLATIONS,
    **window.TRANSLATIONS,
    **complex_order.TRANSLATIONS,
}

TRANSLATIONS: Translations = {
    **{name: parameters.ruled(name, translate) for name, translate in _BUILT_IN.items()},
    **derivatives.REFUSALS,
}
