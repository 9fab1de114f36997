"""Translations of ONNX's shape ops."""
