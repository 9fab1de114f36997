"""Memory stays flat however many programs come and go."""

import gc
import itertools
import mmap
import sys
from functools import partial
from pathlib import Path

import pytest

import semprog as sp
from semprog import remarks, transforms
from tests.stress.support import Case

pytestmark = pytest.mark.usefixtures("small_caches")

NUMBERS = itertools.count(1000)
STATM = Path("/proc/self/statm")

# What the last two thirds of a run may leave behind in all, however long it is.
BLOCKS = 1_000
BLOCKS_WITH_JAX = 6_000  # Its own bounded caches are still filling in a quick run.
RESIDENT_MIB = 48


def usage():
    """How many blocks Python has allocated, and on Linux how many MiB are resident."""
    gc.collect()
    pages = int(STATM.read_text().split()[1]) if STATM.exists() else 0
    return sys.getallocatedblocks(), pages * mmap.PAGESIZE / 2**20


def assert_flat(cycle, count, allowed_blocks):
    readings = []
    for part in (count // 3, count - count // 3):
        for number in itertools.islice(NUMBERS, part):
            cycle(number)
        readings.append(usage())
    blocks, resident = (after - before for before, after in zip(*readings, strict=True))
    print(f"{count} cycles: {blocks:+} blocks, {resident:+.1f} MiB")
    assert blocks < allowed_blocks, "blocks leak"
    assert resident < RESIDENT_MIB, "resident memory leaks"


def build(number):
    case = Case(number)
    if number % 5 == 0:
        with remarks.collect():
            result = sp.apply(case.program, transforms.simplify)
        case.check(partial(sp.evaluate, result))
    if number % 5 == 1:
        with pytest.raises(sp.errors.ProgramBuildError):
            sp.trace(lambda x: x @ x, sp.f32[number, 2])


def lower(number):
    case = Case(number)
    case.check(sp.lower(case.program))


def test_building(size):
    assert_flat(build, size.cycles, BLOCKS)


def test_lowering(size):
    assert_flat(lower, size.lowerings, BLOCKS_WITH_JAX)


def test_an_unbounded_cache_is_noticed(monkeypatch):
    monkeypatch.setattr(sp.ir.nodes.NODES, "capacity", 10**9)
    with pytest.raises(AssertionError, match="blocks leak"):
        assert_flat(build, 45, BLOCKS)


@pytest.mark.skipif(not STATM.exists(), reason="reads resident memory from /proc")
def test_a_leak_of_a_few_large_blocks_is_noticed():
    kept = []

    def leak(_):
        kept.append(region := mmap.mmap(-1, RESIDENT_MIB << 20))
        region.write(b"x" * len(region))

    with pytest.raises(AssertionError, match="resident memory"):
        assert_flat(leak, 3, BLOCKS)
