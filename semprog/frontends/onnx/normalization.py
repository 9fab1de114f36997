"""Translations of ONNX's normalization ops."""
