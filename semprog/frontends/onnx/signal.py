"""Translations of ONNX's signal ops."""
