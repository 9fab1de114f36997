"""Imports every family of translations, which fills the table."""

from semprog.frontends.onnx import (  # noqa: F401
    activations,
    contraction,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
    sampling,
    shape,
    signal,
)
