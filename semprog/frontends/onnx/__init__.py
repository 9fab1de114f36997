"""The ONNX importer, which is written on the public builder API alone."""
