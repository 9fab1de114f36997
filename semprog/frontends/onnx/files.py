"""Reads a model, with its external data, and writes out the calls of its own functions."""

from __future__ import annotations

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto, inliner
from onnx.checker import ValidationError

from semprog.errors import FileError, OnnxError
from semprog.errors.argument import as_path


def read(path: str | os.PathLike[str]) -> ModelProto:
    """The model in a file. The onnx library keeps external data within the file's folder."""
    path = as_path(path)
    try:
        model = onnx.load_model_from_string(Path(path).read_bytes())
    except FileNotFoundError as error:
        raise FileError.NotFound(path) from error
    except OSError as error:
        raise FileError.Unreadable(path, error) from error
    except DecodeError as error:
        raise OnnxError.InvalidModel(f"{path} is damaged, or is another kind of file") from error
    try:
        onnx.load_external_data_for_model(model, str(Path(path).absolute().parent))
    except (OSError, RuntimeError, TypeError, ValidationError, ValueError) as error:
        raise OnnxError.InvalidModel(f"its external data cannot be read: {error}") from error
    return model


def inlined(model: ModelProto) -> ModelProto:
    """The model with each call of a function that it defines replaced by that function's nodes."""
    if not model.functions:
        return model
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValidationError, ValueError) as error:
        raise OnnxError.InvalidModel(f"its functions cannot be expanded: {error}") from error
