"""Eight threads build, transform, save and call at once, with every cache at its bound."""

import ast
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import remarks, transforms
from semprog.formats import text
from tests.stress.support import Case, Record, Shift
from tests.support import assert_close

THREADS = 8


@pytest.fixture(autouse=True)
def contention(small_caches):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(work, rounds):
    """Calls `work(thread, round)` for each round, in threads that start at once."""
    start = threading.Barrier(THREADS)

    def run(thread):
        start.wait()
        return [work(thread, round) for round in range(rounds)]

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def layer(x):
    return snp.tanh(x * 1 + snp.ones(2))[1:] + (x + 1)[1:]


def assert_layer(function, rows):
    x = np.linspace(0, 1, 2 * rows, dtype=np.float32).reshape(rows, 2)
    assert_close(function(x), np.tanh(x + 1)[1:] + (x + 1)[1:])


def test_building_and_transforming(size):
    def work(thread, round):
        case = Case(round + thread % 2)  # Four threads make each program.
        with remarks.collect() as engine:
            result = sp.apply(case.program, transforms.decompose, transforms.simplify)
            remarks.emit(remarks.RemarkKind.PASSED, "Mine", category=f"thread{thread}")
        case.check(partial(sp.evaluate, result))
        *passes, mine = engine.records
        assert mine.category == f"thread{thread}"
        return result.fingerprint, [(remark.name, remark.function) for remark in passes]

    found = together(work, size.thread_rounds)
    alone = [[work(thread, round) for round in range(size.thread_rounds)] for thread in (0, 1)]
    assert found == alone * (THREADS // 2)


def test_sharing_programs(size):
    programs = [sp.trace(layer, sp.f32[f"n{i}", 2]) for i in range(size.thread_rounds)]

    def work(thread, round):
        program = programs[round]  # Its lazy tables are empty until the threads meet here.
        assert_layer(partial(sp.evaluate, sp.optimize(program)), thread + 1)
        assert sp.parse(str(program)).fingerprint == program.fingerprint
        return program.users(program.inputs[0]), sp.f32[f"new{round}"]

    first, *others = together(work, size.thread_rounds)
    assert all(found == first for found in others)


def test_saving_and_loading_one_path(size, tmp_path):
    cases, path = [Case(thread) for thread in range(THREADS)], tmp_path / "shared.semprog"
    programs = {case.program.name: case.program for case in cases}

    def work(thread, _):
        sp.save(cases[thread].program, path)
        loaded = sp.load(path, extensions=[Shift, Record([])])
        saved = programs[loaded.name]
        assert (loaded.fingerprint, loaded.bindings) == (saved.fingerprint, saved.bindings)

    together(work, size.thread_rounds // 3)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("pad", [False, True])
def test_sharing_a_lowered_function(size, pad):
    function = sp.lower(sp.trace(layer, sp.f32[sp.dim("n", max=8), 2]), pad=pad)
    together(lambda t, round: assert_layer(function, 2 + (t + round) % 3), size.thread_rounds * 5)


def test_sharing_a_function_with_effects(size):
    sums = []
    with sp.Builder() as b:
        x = b.input("x", sp.f32[()])
        b.add_op(Record(sums), x)
        b.add_op(Record(sums), x + 0.5)
        function = sp.lower(b.freeze(x * 2))

    def work(thread, round):
        assert function(round * THREADS + thread) == 2 * (round * THREADS + thread)

    together(work, size.thread_rounds)
    for thread in range(THREADS):
        calls = range(thread, size.thread_rounds * THREADS, THREADS)
        own = [total for total in sums if int(total) % THREADS == thread]
        assert own == [call + half for call in calls for half in (0, 0.5)]


def test_lowering_and_calling(size):
    def work(thread, round):
        case = Case(round + thread % 2)  # Equal fingerprints, with lists of their own.
        function = sp.lower(sp.optimize(case.program))
        case.check(function)
        case.check(function)

    together(work, size.thread_compilations)


def test_no_lazy_attribute_blocks_another_thread():
    """Python 3.11's `cached_property` has one lock for all instances, and two such can deadlock."""
    inside, finished = threading.Event(), threading.Event()

    class Slow(Shift):
        @property
        def attributes(self):
            inside.set()
            assert finished.wait(30), "the other thread is blocked"
            return {}

    with ThreadPoolExecutor(1) as pool:
        spelling = pool.submit(lambda: Slow(0.0)._cached_text)
        assert inside.wait(30)
        assert Case(0).program.fingerprint
        finished.set()
        spelling.result()


def test_no_two_threads_are_in_pythons_parser(monkeypatch):
    """On Python 3.11 that raises `SystemError`, though only if a collection falls within it."""
    parse, inside, most = ast.parse, [], []

    def slow_parse(*args, **keywords):
        inside.append(None)
        time.sleep(1e-3)
        most.append(len(inside))
        inside.pop()
        return parse(*args, **keywords)

    monkeypatch.setattr(ast, "parse", slow_parse)
    monkeypatch.delitem(vars(text._PROGRAMS), "_lark", raising=False)
    calls = [
        partial(sp.parse, "program @p(%x: f32[2]) { return %x }"),
        partial(sp.from_jax, lambda x: x.ravel(), sp.f32["n", 2]),
    ]
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda call: call(), calls * 2))) == 4
    assert max(most) == 1
