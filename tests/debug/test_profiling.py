import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import debug
from semprog.errors import ArgumentError
from tests.debug.support import counted


def step(carry, x):
    return snp.tanh(carry + x), None


@pytest.fixture(scope="module")
def report():
    program = sp.trace(lambda c, xs: sp.scan(step, c, xs)[0], sp.f64[4], sp.f64["n", 4])
    return debug.profile(program.with_bindings({"c": np.zeros(4)}), np.ones((7, 4)))


def test_rows_by_op_and_by_line(report):
    assert {name: row.count for name, row in report.by_op.items()} == {
        "scan": 1,
        "add": 7,
        "tanh": 7,
    }
    assert report.by_line[sp.Location(__file__, step.__code__.co_firstlineno + 1)].count == 14
    tanh = report.by_op["tanh"]
    assert 0 < tanh.min <= tanh.mean <= tanh.max < tanh.total
    assert next(iter(report.by_op)) == "scan"


def test_the_leaf_view_counts_bodies_once(report):
    whole, leaf = report.by_op, report.leaf.by_op
    assert whole["scan"].share == pytest.approx(1)
    assert whole["add"] == leaf["add"]
    for rows in (leaf, report.leaf.by_line):
        assert sum(row.share for row in rows.values()) == pytest.approx(1)


def test_the_table_says_what_it_measured(report):
    assert report.compiled > 0
    assert all(text in str(report) for text in ("unfused", "compiled total", "tanh", __file__))
    assert report.table(by="op", limit=1).endswith("and 2 more")
    for options in ({"by": "file"}, {"limit": 0}):
        with pytest.raises(ArgumentError.InvalidValue):
            report.table(**options)


def test_effects_run_once():
    program, calls = counted(snp.exp, sp.f32[()])
    report = debug.profile(program, 1.0)
    assert (len(calls), report.compiled) == (1, None)
    assert "effects" in str(report)


def test_a_program_without_ops():
    report = debug.profile(sp.trace(lambda x: x, sp.f32[()]), 1.0)
    assert (report.total, report.by_op) == (0, {})
    assert "unfused" in str(report)
