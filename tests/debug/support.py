"""An op that counts how often it runs."""

from dataclasses import dataclass, field

import semprog as sp


@dataclass(frozen=True)
class Count(sp.ExtensionOp):
    family = "test.count.v1"
    arity, result_count = 1, 1
    calls: list = field(default_factory=list, compare=False)

    def effects(self):
        return [sp.Effect.write(sp.Resource("test.counter.v1"))]

    def aliases(self):
        return [sp.Alias.view_of(0, 0)]

    def infer(self, x):
        return [x]

    def evaluate(self, x):
        self.calls.append(x)
        return [x]


def counted(function, type):
    """The program of `function` after a `Count`, and the list of that op's calls."""
    b, op = sp.Builder(), Count()
    return b.freeze(function(*b.add_op(op, b.input("x", type)))), op.calls
