"""Work grows in proportion to a program, whether that is wide or long. It is counted in lines."""

import sys

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms

ROW = sp.f32[2]


def work(function, *args):
    """The lines of Python that a call runs."""
    lines = 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        function(*args)
    finally:
        sys.settrace(None)
    return lines


def users_of_each_operand(n):
    program = sp.trace(lambda xs: snp.concatenate(xs), [ROW] * n)
    return [program.users(x) for x in program.inputs]


def producer_of_each_result(n):
    program = sp.trace(lambda xs: xs[0].builder.add_op(ops.Sort(0), *xs), [ROW] * n)
    return [y.producer for y in program.outputs]


def bindings(n):
    program = sp.trace(lambda xs: snp.concatenate(xs), [ROW] * n)
    sp.evaluate(program.with_bindings({"xs": [np.ones(2, np.float32)] * n}))


def masks(n):
    program = sp.trace(lambda x: [x[x > i].sum() + x[x > i].sum() for i in range(n)], sp.f32["n"])
    sp.evaluate(sp.optimize(program), [1, 2])


def constant_branches(n):
    def chain():
        k = snp.asarray(0)
        for _ in range(n):
            k = sp.cond(k >= 0, lambda k: k + 1, lambda k: k - 1, k)
        return k

    assert len(sp.optimize(sp.trace(chain)).operations) == 1


def guards(n):
    program = sp.trace(lambda xs: [x[1] for x in xs], [sp.f32[f"n{i}"] for i in range(n)])
    sp.apply(program, transforms.dce, check=True)


def guards_on_one_dimension(n):
    sp.apply(sp.trace(lambda x: [x[i] for i in range(n)], sp.f32["n"]), transforms.dce, check=True)


def equated_dimensions(n):
    types = [sp.f32[f"n{i}"] for i in range(n)]
    sp.trace(lambda xs: (snp.stack(xs), sum(xs[1:], xs[0])), types)


def sliding_window(n):
    def slide(x, row):
        for _ in range(n):
            x = snp.concatenate([x, row])[-128:]
        return x

    sp.trace(slide, sp.f32["n"], sp.f32["m"])


def truncations(n):
    def sweep(x, site):
        for _ in range(n):
            _, s, vh = snp.linalg.svd((x @ site).reshape(-1, 8), full_matrices=False)
            x = vh[: (s > 0.1).sum()]
        return x

    program = sp.optimize(sp.trace(sweep, sp.f32["n", 8], sp.f32[8, 16]))
    assert len(str(program)) < 6000 * n
    assert sp.parse(str(program)).fingerprint == program.fingerprint


@pytest.mark.parametrize(
    "task",
    [
        users_of_each_operand,
        producer_of_each_result,
        bindings,
        masks,
        constant_branches,
        guards,
        guards_on_one_dimension,
        equated_dimensions,
        sliding_window,
        truncations,
    ],
)
def test_ten_times_the_size(task, size):
    n = size.width // (5 if task is truncations else 1)
    task(2)
    assert 15 * work(task, n) > work(task, 10 * n)


@pytest.mark.parametrize("uses_outer", [False, True])
def test_nested_loops_that_start_from_numbers(uses_outer):
    traces = []

    def nest(depth, x):
        traces.append(depth)
        if depth == 0:
            return x
        return sp.fori_loop(0, 2, lambda i, c: c + nest(depth - 1, x + c if uses_outer else x), 0)

    program = sp.trace(lambda x: nest(10, x), sp.f32[()])
    assert len(traces) < 250
    assert uses_outer or sp.evaluate(program, 1) == 1024


def test_a_remembered_dtype_is_not_kept_when_the_outer_one_changes():
    def outer(i, c):
        inner = sp.fori_loop(0, 2, lambda j, d: d + c, 0)
        dtypes.append(inner.dtype)
        return inner.astype(sp.f16)

    dtypes = []
    sp.trace(lambda: sp.fori_loop(0, 2, outer, 0.0))
    assert dtypes == [sp.f32, sp.f16]
