"""What the two backends' rule tables have in common."""

from collections.abc import Callable
from typing import Any, TypeAlias

from semprog.ir.op import Op

OpRule: TypeAlias = Callable[..., Any]
"""`rule(op, *arrays)` gives an array, or a tuple or list of them if the op may have several.

The op's extents are plain sizes by then. For an op with bodies it is `rule(op, run, *arrays)`,
where `run.call(body, arrays)` gives a body's outputs.
"""

Rules: TypeAlias = dict[type[Op], OpRule]


def plain(function: Callable[..., Any]) -> OpRule:
    """The rule of an op that has no attributes."""
    return lambda op, *arrays: function(*arrays)
