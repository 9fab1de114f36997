import jax
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from tests.frontends.test_jax_contraction import check, whole


def test_defaults_are_left_out():
    program = sp.from_jax(lambda x: lax.conv(x, x, (1,), "VALID"), sp.f32[1, 1, 3])
    assert [o.op for o in program.operations] == [ops.Convolution(precision="default")]


def layer(x, kernel):
    layouts = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, kernel, (2, 1), "SAME", None, (1, 2), layouts, 2)


def test_a_strided_grouped_layer_and_its_gradients():
    function = jax.value_and_grad(lambda x, kernel: (layer(x, kernel) ** 2).sum(), (0, 1))
    types = sp.f32["b", 6, 5, 4], sp.f32[3, 2, 2, 6]
    check(function, whole((2, 6, 5, 4)), whole((3, 2, 2, 6)), types=types)


@pytest.mark.parametrize("height", [5, 6])
def test_symbolic_extents_give_symbolic_padding(height):
    types = sp.f32["b", "h", "w", 4], sp.f32[3, 2, 2, 6]
    check(layer, whole((2, height, 5, 4)), whole((3, 2, 2, 6)), types=types)


def test_dilated_input_negative_padding_and_a_wider_result():
    def transposed(x, kernel):
        return lax.conv_general_dilated(
            x, kernel, (1,), [(-1, 2)], (3,), batch_group_count=2, preferred_element_type=np.int32
        )

    check(transposed, whole((4, 3, 5), np.int8, 100), whole((2, 3, 2), np.int8, 100))
