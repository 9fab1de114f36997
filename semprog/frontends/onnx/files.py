"""Reads a model, with its external data."""

from __future__ import annotations

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto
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
