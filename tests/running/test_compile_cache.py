import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

import semprog as sp
from semprog._cache import Cache
from semprog.backends.jax import compiled

X = np.ones(3, np.float32)


def scaled(factor):
    return sp.trace(lambda x, w: x * w * factor, sp.f32[3], sp.f32[3]).with_bindings({"w": X})


def test_new_bindings_compile_nothing(caplog):
    program = scaled(0.75)
    with jax.log_compiles():
        sp.lower(program)(X)
        assert caplog.records
        caplog.clear()
        assert sp.lower(program.with_bindings({"w": 4 * X}))(X).tolist() == [3, 3, 3]
    assert not caplog.records


def test_the_cache_is_bounded_and_holds_no_bindings():
    program = scaled(0.25)
    code, binding = weakref.ref(sp.lower(program)._compiled), weakref.ref(program.bindings["w"])
    del program
    sp.lower(scaled(-1.0))
    gc.collect()
    assert code() is not None
    assert binding() is None
    for factor in range(compiled.COMPILED.capacity):
        sp.lower(scaled(1000.0 + factor))
    gc.collect()
    assert code() is None


def test_threads_share_the_cache(monkeypatch):
    monkeypatch.setattr(compiled, "COMPILED", Cache(2, window=1))
    factors = [1.0, 2.0, 3.0] * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda k: float(sp.lower(scaled(k))(X)[0]), factors)) == factors
