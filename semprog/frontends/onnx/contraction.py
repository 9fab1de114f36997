"""Translations of ONNX's contraction ops."""
