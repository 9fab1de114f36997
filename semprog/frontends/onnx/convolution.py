"""Translations of ONNX's convolution ops."""
