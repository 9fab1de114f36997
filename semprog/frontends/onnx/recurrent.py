"""Translations of ONNX's recurrent ops."""
