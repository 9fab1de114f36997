"""The CPU time of each format, on a long chain and on large weights."""

import tempfile
import time
from pathlib import Path

import numpy as np

import semprog as sp

HEADER = ("Work", "CPU seconds")
LENGTH = 100_000


def measure():
    b, rows = sp.Builder(), []
    x = y = b.input("x", sp.f32["n"])
    for _ in range(LENGTH):
        y = y + x
    chain = b.freeze(y)

    def timed(label, function, *args):
        start = time.process_time()
        result = function(*args)
        rows.append((label, f"{time.process_time() - start:.2f}"))
        return result

    with tempfile.TemporaryDirectory() as folder:
        sp.save(sp.parse("program @warm(%x: f32[]) { return }"), path := Path(folder, "p.semprog"))
        sp.load(path)
        timed(f"save {LENGTH:,} ops", sp.save, chain, path)
        timed(f"load its {path.stat().st_size:,} bytes", sp.load, path)
        timed("parse", sp.parse, timed("print", str, chain))
        weighted = chain.with_bindings({"x": np.ones(2**26, np.float32)})
        timed("save with 256 MiB of weights", sp.save, weighted, path)
        timed("load", sp.load, path)
    return rows
