"""Input that could take for ever, or could reach a terminal raw."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import SemprogError
from tests.core.support import Custom, run_python
from tests.support import build_op

RED = "\x1b[31m"


def endless():
    items = []
    items.append(items)
    return items


def doubled():
    items = [1.0]
    for _ in range(40):
        items = [items, items]
    return items


USES = {
    "call": lambda data: sp.evaluate(sp.trace(lambda x: x, sp.f32["n"]), data),
    "binding": lambda data: sp.trace(lambda x: x, sp.f32["n"]).with_bindings({"x": data}),
    "operand": lambda data: sp.trace(lambda x: x + data, sp.f32["n"]),
    "array": lambda data: sp.trace(lambda: snp.asarray(data)),
    "subscript": lambda data: sp.trace(lambda x: x[data], sp.f32["n"]),
    "constant": lambda data: sp.Builder().constant(data),
    "outputs": lambda data: sp.Builder().freeze(data),
    "types": lambda data: sp.trace(lambda x: x, data),
    "attribute": lambda data: build_op(Custom((data,)), sp.f32[1]),
}


@pytest.mark.parametrize("make", [endless, doubled])
@pytest.mark.parametrize("use", USES)
def test_a_list_without_end_is_refused(use, make):
    with pytest.raises(SemprogError, match="contains itself|expands to more than"):
        USES[use](make())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_axis_of_an_empty_tensor_costs_nothing(axis):
    program = sp.optimize(build_op(ops.Iota(sp.i64, (2**33, 0), axis)))
    assert sp.evaluate(program)[0].shape == (2**33, 0)


def test_running_out_of_memory_is_a_typed_error():
    code = """if True:
        import resource, semprog as sp, semprog.numpy as snp
        resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
        for function in (lambda x: x + snp.zeros(2**36), lambda x: snp.broadcast_to(x, 2**36)):
            try:
                sp.evaluate(sp.trace(function, sp.f32[()]), 1)
            except sp.errors.ExecutionError.BackendFailed as error:
                print(isinstance(error.__cause__, MemoryError))
    """
    assert run_python(code).split() == [b"True", b"True"]


def named_in_red():
    b = sp.Builder(RED)
    with b.located(sp.Location(f"C:\\new\\{RED}.py", 1)):
        x = b.input(RED, sp.f32[sp.dim(RED)])
        return b.freeze({RED: snp.log(x)})


def test_control_codes_in_names_and_locations_are_escaped():
    program, x = named_in_red(), np.float32([-1])
    with pytest.raises(SemprogError) as caught:
        sp.evaluate(program, x[None])
    operation, profile = program.operations[0], sp.debug.profile(program, x)
    shown = [caught.value, program.to_text(locations=True), repr(program), program.inputs[0]]
    shown += [operation, operation.location, sp.debug.find_nonfinite(program, x), profile]
    assert not [text for text in map(str, shown) if "\x1b" in text]
