"""The time to a first result and of a warm call, each side in a fresh process.

The clock starts once JAX has the arguments and the modules are loaded.
"""

import json
import subprocess
import sys
import time
from functools import partial
from statistics import median

import jax
import numpy as np

import semprog as sp
from tests.benchmarks import models

HEADER = (
    "Work",
    "Rival: first (s)",
    "semprog",
    "Times sooner",
    "XLA (s)",
    "Warm call, as a multiple",
)


def _by_program(loss, *args):
    steps = sp.transforms.outline, sp.transforms.grad("layers")
    return sp.lower(sp.apply(sp.from_jax(loss, *args), *steps), regions=True)


def _jitted(function, *args):
    return {"rival": lambda: jax.jit(function), "ours": lambda: sp.jit(function)}, args


def _transformer(depth):
    return _jitted(jax.grad(models.transformer), *models.weights(depth))


def _program(depth):
    sides, args = _transformer(depth)
    return {**sides, "ours": partial(_by_program, models.transformer, *args)}, args


def _ode():
    sides, args = _jitted(jax.grad(models.unrolled_ode), jax.device_put(np.ones(3, np.float32)))
    return {**sides, "rival": lambda: jax.jit(jax.grad(models.scanned_ode))}, args


def _cnn(differentiate):
    from tests.frontends.models_support import CNN, filled, gradient

    model, x = CNN(features=32), np.ones((32, 28, 28, 1), np.float32)
    function = gradient(model.apply) if differentiate else model.apply
    return _jitted(function, *jax.device_put((filled(model, x), x)))


def _training(library):
    from tests.benchmarks import libraries

    return _jitted(*getattr(libraries, library)())


def _onnx(repository, file, make):
    from huggingface_hub import hf_hub_download

    program, args = sp.from_onnx(hf_hub_download(repository, file)), make()
    lower = partial(sp.lower, program)
    return {"rival": lower, "ours": partial(lower, regions=True)}, args


CASES = {
    "`sp.jit(jax.grad(f))`, 12 layers": partial(_transformer, 12),
    "48 layers": partial(_transformer, 48),
    "96 layers, without a rival": partial(_transformer, 96),
    "48 layers by `from_jax`, `outline`, `grad` and `regions=True`": partial(_program, 48),
    "100 unrolled ODE steps, against a scan": _ode,
    "a Flax CNN, which has no repeats": partial(_cnn, False),
    "its gradient": partial(_cnn, True),
    "an Adam step of 12 Flax layers": partial(_training, "flax_step"),
    "an Adam step of 12 Equinox layers": partial(_training, "equinox_step"),
    "MiniLM from ONNX, against `regions=False`": partial(
        _onnx, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", lambda: np.ones((3, 1, 128), np.int64)
    ),
}


def _time(name, side):
    """Prints the seconds to the first result, those in XLA, those of a warm call, and a sum."""
    sides, args = CASES[name]()
    sp.jit(abs)  # Which loads the modules for JAX.
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda *event, **_: events.append(event))
    start = time.perf_counter()
    function = sides[side]()
    result = jax.block_until_ready(function(*args))
    first, warm = time.perf_counter() - start, []
    while len(warm) < 15 or sum(warm) < 1:
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        warm.append(time.perf_counter() - start)
    xla = sum(seconds for event, seconds in events if event.endswith("backend_compile_duration"))
    total = sum(float(abs(np.asarray(x)).sum()) for x in jax.tree.leaves(result))
    print(json.dumps([first, xla, median(warm), total]))


def _in_process(name, side):
    command = [sys.executable, "-m", __spec__.name, name, side]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure():
    for name in CASES:
        first, xla, warm, total = _in_process(name, "ours")
        if "without a rival" in name:
            yield name, "", f"{first:.2f}", "", f"{xla:.2f}", ""
            continue
        theirs, _, their_warm, expected = _in_process(name, "rival")
        np.testing.assert_allclose(total, expected, rtol=1e-2)
        numbers = theirs, first, theirs / first, xla, warm / their_warm
        yield name, *(f"{number:.2f}" for number in numbers)


if __name__ == "__main__":
    _time(*sys.argv[1:])
