import numpy as np
from jax.extend.random import threefry_2x32

from tests.elementwise_support import assert_translated


def test_threefry_gives_jaxs_bits():
    assert_translated({"bits": threefry_2x32}, np.uint32([7, 2**31]), np.arange(9, dtype=np.uint32))
