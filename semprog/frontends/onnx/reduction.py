"""Translations of ONNX's reduction ops."""
