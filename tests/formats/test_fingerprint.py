"""A fingerprint depends on nothing that may differ between processes or releases of Python."""

import enum
from dataclasses import dataclass, field

import numpy as np
import pytest

import semprog as sp
from tests.formats.support import CONSOLE, Spread, tagged
from tests.support import build_op


class Key(enum.StrEnum):
    MAIN = "main"


@dataclass(frozen=True)
class Touch(Spread):
    family = "test.touch.v1"
    keys: tuple = field(default=(), compare=False)
    step: int = field(default=1, compare=False)

    def effects(self):
        return [sp.Effect.write(sp.Resource(CONSOLE.family, key)) for key in self.keys]

    def aliases(self):
        return super().aliases()[:: self.step]


def fingerprint(*keys, step=1):
    return build_op(Touch(keys=keys, step=step), sp.f32[2]).fingerprint


@pytest.mark.parametrize("number", [np.float16(1 / 3), np.float32(1 / 3), 1e-13 / 3 + 1e-3])
def test_numpy_s_print_options_do_not_count(number):
    usual = tagged(number)
    expected = usual.fingerprint, str(usual)
    with np.printoptions(legacy="1.13", precision=2):
        program = tagged(number)
        assert (program.fingerprint, str(program)) == expected


def test_python_s_version_of_unicode_does_not_count():
    assert fingerprint("\U0001fae8")[:16] == "296afcc4fc961cdb"  # New in Unicode 15.


def test_the_class_of_a_key_does_not_count():
    assert fingerprint("main") == fingerprint(np.str_("main")) == fingerprint(Key.MAIN)
    assert fingerprint("0") != fingerprint(0)


def test_the_order_of_declarations_does_not_count():
    assert fingerprint("a", "b", 1) == fingerprint(1, "b", "a", step=-1) != fingerprint("a", "b")
