"""A function must never be given a trace that Python would not make again."""

import logging
import os
from collections import OrderedDict
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import nn
from semprog.errors import ArgumentError

X = np.float32([1, -2, 3])
SCALE = [1.0]
SETTINGS = ModuleType("settings")
SETTINGS.inner = ModuleType("settings.inner")


class Scaler:
    def __getitem__(self, x):
        return x * SCALE[0]


class Pair(NamedTuple):
    first: int

    def scale(self):
        return SCALE[0]


class Table(dict):
    pass


class Journal:
    def append(self, x):
        return x * SCALE[0]


def helper():
    return helper.scale


SCALER, PAIR, TABLE, JOURNAL, HOLDER = Scaler(), Pair(1), Table(), Journal(), [SETTINGS]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: SCALER[x],
        lambda x: x * PAIR.scale(),
        lambda x: x * TABLE.scale,
        lambda x: JOURNAL.append(x),
        lambda x: x * helper(),
        lambda x: x * SETTINGS.inner.scale,
        lambda x: x * HOLDER[0].inner.scale,
        lambda x: x * globals()["SCALE"][0],
        lambda x: x * float(os.environ["SEMPROG_TEST_SCALE"]),
    ],
)
def test_a_change_is_seen_however_it_is_reached(function, monkeypatch):
    wrapped = sp.function(function)

    def twice(x):
        for scale in (2.0, 5.0):
            SCALE[0] = TABLE.scale = helper.scale = SETTINGS.inner.scale = scale
            monkeypatch.setenv("SEMPROG_TEST_SCALE", str(scale))
            yield wrapped(x)

    first, second = sp.evaluate(sp.trace(lambda x: list(twice(x)), sp.f32[3]), X)
    assert (first.tolist(), second.tolist()) == ((X * 2).tolist(), (X * 5).tolist())


def test_random_numbers_are_drawn_at_each_call():
    noisy = sp.function(lambda x: x + np.random.rand())
    first, second = sp.evaluate(sp.trace(lambda x: (noisy(x), noisy(x)), sp.f32[3]), X)
    assert (first != second).all()


def test_a_logger_is_no_reason_to_trace_again():
    log, traced = logging.getLogger("model"), []

    @sp.function
    def layer(x):
        traced.append(log.name)
        return -x

    sp.trace(lambda x: layer(layer(x)), sp.f32[3])
    assert traced == ["model"]


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_dicts_keep_their_order_and_their_keys(kind):
    @sp.function
    def joined(parts):
        return kind(z=snp.concatenate(list(parts.values())), a=snp.asarray(len(str([*parts]))))

    def both(x):
        results = [joined(kind([(key, x), (0, -x)])) for key in (1, True)]
        assert [(type(y), list(y)) for y in results] == [(kind, ["z", "a"])] * 2
        return results

    first, second = sp.evaluate(sp.trace(both, sp.f32[3]), X)
    assert (first["z"].tolist(), first["a"], second["a"]) == ([*X, *-X], 6, 9)


def test_layers_take_numbers_and_refuse_bad_windows():
    def attend(x, **options):
        return nn.dot_product_attention(x, x, x, **options)

    rows = sp.f32[3, 1, 2]
    assert sp.evaluate(sp.trace(lambda: nn.silu(0.0))) == 0
    short = sp.trace(lambda x: attend(x, query_seq_lengths=2, local_window_size=np.int64(1)), rows)
    assert sp.evaluate(short, np.ones((3, 1, 2), "f4"))[:, 0, 0].tolist() == [1, 1, 0]
    with pytest.raises(ArgumentError.InvalidValue):
        sp.trace(lambda x: attend(x, local_window_size=(1,)), rows)
    with pytest.raises(ArgumentError.InvalidValue):
        sp.trace(attend, sp.f32[3, 0, 2])
