"""Translations of ONNX's creation ops."""
