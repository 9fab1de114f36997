"""Times rivals in turn, so that whatever else the machine does falls on all of them alike."""

import gc
import time
from statistics import median


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def interleaved(*functions, rounds=7, collect=True):
    """The median time of each function, after one run that is not timed."""
    times = []
    for _ in range(rounds + 1):
        if collect:
            gc.collect()
        times.append([seconds(function) for function in functions])
    return [median(column) for column in zip(*times[1:], strict=True)]
