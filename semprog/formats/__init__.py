"""Programs as text, as pydantic data and as files. All three are checked by one assembler."""

from semprog.formats.files import load, save
from semprog.formats.records import (
    AliasSpec,
    EffectSpec,
    InputSpec,
    LocationSpec,
    NestSpec,
    ParameterSpec,
    ResourceSpec,
)
from semprog.formats.spec import BindingSpec, BlockSpec, OperationSpec, ProgramSpec
from semprog.formats.text import parse

__all__ = [
    "AliasSpec",
    "BindingSpec",
    "BlockSpec",
    "EffectSpec",
    "InputSpec",
    "LocationSpec",
    "NestSpec",
    "OperationSpec",
    "ParameterSpec",
    "ProgramSpec",
    "ResourceSpec",
    "load",
    "parse",
    "save",
]
