"""Translations of ONNX's detection ops."""
