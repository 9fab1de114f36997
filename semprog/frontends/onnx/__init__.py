"""The ONNX importer, which is written on the public builder API alone."""

from semprog.frontends.importers import from_onnx

__all__ = ["from_onnx"]
