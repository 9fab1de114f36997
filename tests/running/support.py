"""Extension ops and backends for the tests of running."""

import sys
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest

import semprog as sp
from tests.support import Unary

CONSOLE = sp.Resource("test.console.v1")
X = np.array([1, 2, 3], np.float32)
VECTOR, SCALAR = sp.f32[3], sp.f32[()]

backends = pytest.mark.parametrize(
    "backend", [lambda program: partial(sp.evaluate, program), sp.lower], ids=["numpy", "jax"]
)


def line():
    """The caller's line."""
    return sys._getframe(1).f_lineno


def add(op, *operands):
    """Adds an op to the builder of its operands, and gives its result if it has just one."""
    results = sp.ir.builder.builder_for(operands, "add").add_op(op, *operands)
    return results[0] if len(results) == 1 else results


@dataclass(frozen=True)
class Note(sp.ExtensionOp):
    """Appends its label and operands to a list."""

    family = "test.note.v1"
    result_count = 0
    label: str
    log: list = field(compare=False)

    def effects(self):
        return [sp.Effect.write(CONSOLE)]

    def aliases(self):
        return []

    def infer(self, *types):
        return []

    def evaluate(self, *arrays):
        self.log.append((self.label, *(x.tolist() for x in arrays)))


def unary(*, effects=(), alias=None, **rules):
    """An op of one operand with these rules. By default its result is like the operand."""
    members = {
        "family": "test.unary.v1",
        "effects": lambda self: effects,
        "aliases": lambda self: [alias or sp.Alias.fresh(0)],
        **{name: staticmethod(rule) for name, rule in rules.items()},
    }
    return dataclass(frozen=True)(type("Unary", (Unary,), members))()


def program_of(op, type=VECTOR):
    return sp.trace(lambda x: add(op, x), type)
