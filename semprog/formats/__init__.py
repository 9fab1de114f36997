"""Programs as text, as pydantic data and as files. All three are checked by one assembler.

The names here are the records that make up an `sp.ProgramSpec`.
"""

from semprog.formats.records import (
    AliasSpec,
    EffectSpec,
    InputSpec,
    LocationSpec,
    NestSpec,
    ParameterSpec,
    ResourceSpec,
)
from semprog.formats.spec import BindingSpec, BlockSpec, OperationSpec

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
    "ResourceSpec",
]
