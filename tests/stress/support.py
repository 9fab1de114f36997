"""The programs that the stress tests share."""

import pickle
from dataclasses import dataclass, field

import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.support import assert_close


@dataclass(frozen=True)
class Shift(sp.ExtensionOp):
    """Adds a number."""

    family = "test.shift.v1"
    arity, result_count = 1, 1
    by: float

    def effects(self):
        return []

    def aliases(self):
        return [sp.Alias.fresh(0)]

    def infer(self, x):
        return [x]

    def decompose(self, x):
        return [x + self.by]


@dataclass(frozen=True)
class Record(sp.ExtensionOp):
    """Appends the sum of its operand to a list."""

    family = "test.record.v1"
    arity, result_count = 1, 0
    sums: list = field(compare=False)

    def effects(self):
        return [sp.Effect.write(sp.Resource("test.sums.v1"))]

    def aliases(self):
        return []

    def infer(self, x):
        return []

    def evaluate(self, x):
        self.sums.append(float(x.sum()))
        return []


class Case:
    """A program whose shapes, constants, names, extension instances and binding are its own."""

    def __init__(self, number):
        self.number, self.sums, width = number, [], 1 + number % 89
        self.weights = np.full((width, 2), number % 7, np.float32)
        with sp.Builder(f"case{number}") as b:
            x = b.input(f"x{number}", sp.f32[sp.dim(f"n{number}", max=number + 8), width])
            w = b.input("w", sp.f32[width, 2])
            b.bind(w, self.weights)
            (y,) = b.add_op(Shift(float(number)), (x @ w)[-1] * 1)
            b.add_op(Record(self.sums), y)
            y = sp.cond(snp.sum(y) >= 0, lambda: y + y, lambda: y - number)
            self.program = b.freeze({f"y{number}": y})

    def check(self, function, rows=3):
        """A function of the program gives the right result, and has its effect once."""
        x = np.arange(rows, dtype=np.float32)[:, None].repeat(len(self.weights), 1)
        expected = (x @ self.weights)[-1] + self.number
        self.sums.clear()
        assert_close(function(x)[f"y{self.number}"], 2 * expected)
        assert self.sums == [expected.sum()]


def keep(site):
    return None


PASSES = {
    "fold_constants": lambda p: sp.apply(p, transforms.fold_constants),
    "simplify": lambda p: sp.apply(p, transforms.simplify),
    "cse": lambda p: sp.apply(p, transforms.cse),
    "dce": lambda p: sp.apply(p, transforms.dce),
    "decompose": lambda p: sp.apply(p, transforms.decompose),
    "specialize": lambda p: sp.apply(p, transforms.specialize(n=3)),
    "extract": lambda p: sp.apply(p, transforms.extract(p.outputs[0])),
    "rewrite": lambda p: sp.apply(p, sp.rewrite(keep)),
    "import": lambda p: sp.apply(p, lambda ctx, source: ctx.import_program(source)),
    "optimize": sp.optimize,
}
"""Each takes a program with one output and a dimension `n`, and keeps its result at `n == 3`."""


def through_a_file(program, path):
    sp.save(program, path)
    return sp.load(path, extensions=[Shift])


COPIES = {
    "file": through_a_file,
    "pickle": lambda program, _: pickle.loads(pickle.dumps(program)),
}
