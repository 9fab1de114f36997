"""Translations of ONNX's resize ops."""
