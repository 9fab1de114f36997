"""The core ops. `spec/ops/` gives the semantics and constraints of each."""

from typing import TYPE_CHECKING

from semprog.ir.op import CORE_OPS as _CORE_OPS
from semprog.ops.contraction import *
from semprog.ops.control import *
from semprog.ops.convolution import *
from semprog.ops.creation import *
from semprog.ops.dynamic import *
from semprog.ops.elementwise import *
from semprog.ops.fft import *
from semprog.ops.indexing import *
from semprog.ops.linalg import *
from semprog.ops.random import *
from semprog.ops.reduction import *
from semprog.ops.shape import *
from semprog.ops.sorting import *
from semprog.ops.special import *
from semprog.ops.transcendental import *
from semprog.ops.window import *

if not TYPE_CHECKING:  # Type checkers take the names from each family's own list.
    __all__ = sorted(op.__name__ for op in _CORE_OPS.values())  # noqa: PLE0605
