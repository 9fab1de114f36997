"""Translations of ONNX's pooling ops."""
