"""Reads a model, with its external data."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto, TensorProto
from onnx.checker import ValidationError
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from semprog.errors import FileError, OnnxError
from semprog.errors.argument import as_path
from semprog.frontends.onnx.schemas import all_nodes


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
        folder = Path(path).absolute().parent
        for tensor in filter(uses_external_data, _stored_tensors(model)):
            load_external_data_for_tensor(tensor, str(_follow_into_store(tensor, folder)))
    except (OSError, RuntimeError, TypeError, ValidationError, ValueError) as error:
        raise OnnxError.InvalidModel(f"its external data cannot be read: {error}") from error
    return model


def _stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from model.graph.initializer
    nodes = all_nodes(chain(model.graph.node, *(function.node for function in model.functions)))
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors, *attribute.g.initializer)


def _follow_into_store(tensor: TensorProto, folder: Path) -> Path:
    """The folder to read a tensor from. One in Hugging Face's cache is pointed at its blob.

    There `<cache>/<repository>/snapshots/<revision>` holds only links. Each leads to a file in
    `<repository>/blobs`, or on from there to one in `<cache>/blobs/<prefix>`.
    """
    entries = [entry for entry in tensor.external_data if entry.key == "location"]
    snapshots = (each for each in folder.resolve().parents if each.name == "snapshots")
    repository = next((each.parent for each in snapshots if "--" in each.parent.name), None)
    if repository is None or len(entries) != 1:
        return folder
    link: Path = folder.resolve() / entries[0].value
    if not link.is_symlink() or not link.parent.resolve().is_relative_to(folder.resolve()):
        return folder
    blob = link.resolve()
    is_own = Path(os.path.normpath(link.parent / link.readlink())).parent == repository / "blobs"
    is_shared = blob.parent.parent == repository.parent / "blobs"
    if not is_own or not (is_shared or blob.parent == repository / "blobs"):
        return folder
    entries[0].value = blob.name
    return blob.parent
