"""Translations of ONNX's indexing ops."""
