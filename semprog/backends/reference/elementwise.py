"""NumPy rules for the elementwise ops."""

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules, plain

RULES: Rules = {
    ops.Add: plain(np.add),
    ops.Mul: plain(np.multiply),
    ops.Tanh: plain(np.tanh),
    ops.Convert: lambda op, x: x.astype(op.dtype.storage),
}
