"""Translations of ONNX's control ops."""
