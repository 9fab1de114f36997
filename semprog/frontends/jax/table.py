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
    random,
    reduction,
    shape,
    sorting,
    special,
    window,
)
from semprog.frontends.jax.equation import Translations

TRANSLATIONS: Translations = {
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
    **random.TRANSLATIONS,
    **reduction.TRANSLATIONS,
    **shape.TRANSLATIONS,
    **sorting.TRANSLATIONS,
    **special.TRANSLATIONS,
    **window.TRANSLATIONS,
    **complex_order.TRANSLATIONS,
}
