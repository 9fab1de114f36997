"""Times each format on a long chain and on large weights: `python -m tests.formats.benchmark`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import semprog as sp


def timed(label, function, *args):
    start = time.process_time()
    result = function(*args)
    print(f"{label:>32}: {time.process_time() - start:.2f} s of CPU")
    return result


def main(path, length):
    b = sp.Builder()
    x = y = b.input("x", sp.f32["n"])
    for _ in range(length):
        y = y + x
    chain = b.freeze(y)
    sp.save(sp.parse("program @warm(%x: f32[]) { return }"), path)
    sp.load(path)
    timed(f"save {length:,} ops", sp.save, chain, path)
    timed(f"load its {path.stat().st_size:,} bytes", sp.load, path)
    timed("parse", sp.parse, timed("print", str, chain))
    weighted = chain.with_bindings({"x": np.ones(2**26, np.float32)})
    timed("save with 256 MiB of weights", sp.save, weighted, path)
    timed("load", sp.load, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "p.semprog"), int(sys.argv[1]) if sys.argv[1:] else 100_000)
