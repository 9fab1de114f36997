"""Translations of ONNX's elementwise ops."""
