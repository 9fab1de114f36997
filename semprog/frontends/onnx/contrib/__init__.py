"""onnxruntime's own ops, which its optimizers and quantizers write into a model.

ONNX has no schema for them. Each is registered as a user's op is, and uses no more of its node.
"""

from semprog.frontends.onnx.contrib import attention, fused, quantized  # noqa: F401
