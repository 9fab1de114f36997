from dataclasses import dataclass, field

import numpy as np

import semprog as sp
from semprog import ops

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
MATRIX = sp.f32["n", 3]


@dataclass(frozen=True)
class Touch(sp.ExtensionOp):
    """Reads or writes a resource, notes that it ran, and gives its operand back."""

    family = "test.touch.v1"
    arity, result_count = 1, 1
    label: str
    access: str = "write"
    key: int = 0
    log: list = field(default_factory=list, compare=False, repr=False)

    def effects(self):
        return [sp.Effect(self.access, sp.Resource("test.cell.v1", self.key))]

    def aliases(self):
        return [sp.Alias.view_of(0, 0)]

    def infer(self, x):
        return [x]

    def evaluate(self, x):
        self.log.append(self.label)
        return [x]


def touch(x, *args, **kwargs):
    return x.builder.add_op(Touch(*args, **kwargs), x)[0]


def names(program):
    """The names of a program's ops, with a list for each body."""
    found = []
    for operation in program.operations:
        found += [operation.op.name, *map(names, operation.op.bodies)]
    return found


def log_of_exp(site):
    match site.op, site.operands:
        case ops.Log(), [sp.Value(producer=sp.Operation(ops.Exp(), [x]))]:
            return x
    return None
