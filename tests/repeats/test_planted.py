"""Random programs with planted repeats give the same results and effects, however they are run."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.running.support import Note, add
from tests.support import assert_trees_close

STEPS = [
    lambda x, y, i, log: snp.sin(x) + y,
    lambda x, y, i, log: snp.tanh(x * y),
    lambda x, y, i, log: x * (0.5 + i / 64),
    lambda x, y, i, log: x - y[i % 3],
    lambda x, y, i, log: snp.cos(x.sum()) * y,
    lambda x, y, i, log: snp.broadcast_to(x[0], y.shape),
    lambda x, y, i, log: snp.pad(x[1:], (i % 2, 1 - i % 2)),
    lambda x, y, i, log: snp.where(snp.arange(x.shape[0]) < i, x, y),
    lambda x, y, i, log: sp.nn.softmax(x) - y,
    lambda x, y, i, log: sp.fori_loop(0, 2, lambda _, c: snp.sin(c + y), x),
    lambda x, y, i, log: x + snp.sin(y[y > 0].sum()),
    lambda x, y, i, log: (add(Note("seen", log), x[0]), x)[1],
]


def planted(seed, log):
    """Blocks that read recent values, old ones and inputs. A few repeats have one step changed."""
    random = np.random.default_rng(seed)

    def step():
        return STEPS[random.integers(len(STEPS))], *random.choice([-1, -1, -1, -2, -3, -7, 0, 1], 2)

    blocks = [[step() for _ in range(random.integers(1, 7))] for _ in range(3)]

    def function(x, y):
        values = [x, y] * 4
        for block in map(blocks.__getitem__, random.integers(3, size=3)):
            for i in range(random.integers(1, 9)):
                changed = random.integers(8 * len(block))
                for position, own in enumerate(block):
                    apply, a, b = step() if position == changed else own
                    values.append(apply(values[a], values[b], i, log))
        return [values[i] for i in (-1, *random.integers(len(values), size=3))]

    return sp.trace(function, *[sp.f32[sp.dim("n", max=9)]] * 2), random.normal(size=(2, 5)).astype(
        "f4"
    )


def observed(run, args, log):
    log.clear()
    return run(*args), [np.float32(x) for _, x in log]


@pytest.mark.parametrize("seed", range(60))
def test_outlined_rolled_or_neither(seed):
    program, args = planted(seed, log := [])
    outline, roll = transforms.outline, transforms.roll
    expected = observed(lambda *xs: sp.evaluate(program, *xs), args, log)
    for steps in ([outline], [roll], [outline, roll, transforms.inline], [roll, outline]):
        result = sp.apply(program, *steps)
        assert_trees_close(observed(lambda *xs, p=result: sp.evaluate(p, *xs), args, log), expected)
    if seed < 6:
        fn = sp.lower(program, regions=True, pad=bool(seed % 2))
        assert_trees_close(observed(fn, args, log), expected)
