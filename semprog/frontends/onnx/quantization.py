"""Translations of ONNX's quantization ops."""
