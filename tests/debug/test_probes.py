import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import semprog as sp
from semprog import debug
from semprog.errors import ArgumentError, CheckError, ProgramBuildError

MIXED = np.array([[1, np.nan, 3], [np.inf, -np.inf, 8]], np.float32)
BACKENDS = [sp.evaluate, lambda program, *args: sp.lower(program)(*args)]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.complex64])
def test_statistics_are_of_the_finite_part(dtype):
    found = debug.inspect(MIXED.astype(dtype))
    assert (found.shape, found.dtype, found.device) == ((2, 3), dtype, "host")
    assert found.nbytes == 6 * np.dtype(dtype).itemsize
    assert (found.nan_count, found.inf_count, found.total) == (1, 2, 6)
    assert (found.min, found.max, found.mean) == (1, 8, 4)


@pytest.mark.parametrize(
    ("array", "spread"),
    [
        (np.zeros((0, 3), np.float32), (None, None, None)),
        (float("nan"), (None, None, None)),
        (np.array([True, False]), (0, 1, 0.5)),
        (np.array([2**64 - 1], np.uint64), (2**64 - 1, 2**64 - 1, 2.0**64)),
        (np.array([1.5e308, 1.5e308]), (1.5e308, 1.5e308, 1.5e308)),
        (np.array([60000, 60000], np.float16), (60000, 60000, 60000)),
        ([3 + 4j], (5, 5, 5)),
    ],
)
def test_statistics_at_the_edges(array, spread):
    found = debug.inspect(array)
    assert (found.min, found.max, found.mean) == spread
    assert str(found).startswith(str(found.type))


@pytest.mark.parametrize("thing", [None, "text", {"w": MIXED}, [[1], [2, 3]], 2**40])
def test_what_cannot_be_inspected_is_not_called_a_constant(thing):
    with pytest.raises(ArgumentError.WrongType, match="x must be a value, an array"):
        debug.inspect(thing)


def test_a_jax_array_names_its_device():
    array = jnp.ones(3)
    assert debug.inspect(array).device == f"{array.device.platform}:{array.device.id}"


def test_inspecting_a_value_adds_nothing():
    b = sp.Builder()
    x = b.input("x", sp.f32["n", 3])
    found = debug.inspect(y := -x)
    assert (found.number, found.type, found.nbytes) == (1, y.type, 12 * sp.dim("n"))
    assert (str(found), str(debug.inspect(x))) == ("%1: f32[n, 3]", "%0 (input x): f32[n, 3]")
    assert len(b.freeze(y).operations) == 1


def test_print_on_an_array(capsys):
    assert debug.print("{x}", MIXED) is MIXED
    line = "{x}: f32[2, 3], 24 bytes on host, 1 NaN, 2 inf, min 1, max 8, mean 4\n"
    assert capsys.readouterr().out == line


@pytest.mark.parametrize("run", BACKENDS)
def test_print_on_a_value_prints_in_each_iteration(run, capsys):
    def double(i, x):
        debug.print("unused", x + 1)
        return x * 2

    program = sp.trace(lambda x: sp.fori_loop(0, 3, double, x), sp.f32[()])
    assert capsys.readouterr().out.startswith("unused: %")
    assert run(program, 1.0) == 8
    means = [line.rpartition("mean ")[2] for line in capsys.readouterr().out.splitlines()]
    assert means == ["2", "3", "5"]


@pytest.mark.parametrize("run", BACKENDS)
def test_check_finite_on_a_value_raises_at_its_line(run):
    program = sp.trace(lambda x: debug.check_finite(x, "logits"), sp.f32[2, 3])
    assert run(program, np.ones((2, 3), np.float32)).sum() == 6
    with pytest.raises(CheckError.NonFinite) as caught:
        run(program, MIXED)
    error = caught.value
    assert (error.context, error.nan_count, error.inf_count, error.total) == ("logits", 1, 2, 6)
    assert error.location == program.operations[0].location


def test_check_finite_on_an_array():
    assert debug.check_finite(3, "count") == 3
    with pytest.raises(CheckError.NonFinite) as caught:
        debug.check_finite(MIXED, "weights")
    assert caught.value.location.file == __file__


def test_mistakes_are_typed_and_print_nothing(capsys):
    program = sp.trace(lambda x: x, sp.f32[2])
    with pytest.raises(ArgumentError.WrongType):
        debug.print(MIXED, "label")
    with pytest.raises(ArgumentError.WrongType):
        debug.print("label", "text")
    with pytest.raises(ProgramBuildError.Frozen):
        debug.print("label", program.outputs[0])
    assert capsys.readouterr().out == ""
