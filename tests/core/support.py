"""Helpers for the tests of the core."""

import linecache
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

import semprog as sp
from tests.support import ROOT

CONSOLE = sp.Resource("test.console.v1")


@dataclass(frozen=True)
class Custom(sp.ExtensionOp):
    """An identity op whose declarations a test supplies."""

    family = "test.custom.v1"
    arity, result_count = 1, 1
    label: object = None
    effects: object = field(default=(), compare=False)
    aliases: object = field(default=(sp.Alias.fresh(0),), compare=False)
    infer: object = field(default=lambda x: [x], compare=False)

    def evaluate(self, x):
        return [x.copy()]


def log(label="log"):
    return Custom(label, effects=[sp.Effect.write(CONSOLE)])


def snapshot(builder):
    """Everything that a builder holds."""
    parts = vars(builder._table) | vars(builder._table.scope)
    return {k: v.copy() if isinstance(v, list | dict) else v for k, v in parts.items()}


@contextmanager
def refused(variant, builder=None):
    """The block raises this variant at a line of a test, and leaves the builder as it was."""
    before = builder and snapshot(builder)
    with pytest.raises(variant) as caught:
        yield caught
    assert caught.value.location.file.startswith(str(ROOT / "tests"))
    assert (builder and snapshot(builder)) == before


def source_at(location):
    return linecache.getline(location.file, location.line).strip()


def names(program):
    return [operation.op.name for operation in program.operations]


def run_python(code, **environment):
    """What `code` prints in a new process."""
    command, env = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=env, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
