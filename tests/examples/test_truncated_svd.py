import jax
import numpy as np

import semprog as sp


def test_the_error_and_its_gradient():
    import truncated_svd as example

    matrix, types = example.example_matrix(), (sp.c128["m", "n"], sp.f64[()])
    program = sp.trace(example.error, *types)
    residual = matrix - sp.evaluate(sp.trace(example.compress, *types), matrix, 0.1)
    with jax.enable_x64():
        value, gradient = jax.value_and_grad(sp.lower(program))(matrix, 0.1)
    np.testing.assert_allclose([value, sp.evaluate(program, matrix, 0.1)], 0.1**2 + 0.05**2)
    np.testing.assert_allclose(gradient, 2 * residual.conj(), atol=1e-10)


def test_the_script(capsys):
    import truncated_svd as example

    example.main()
    assert "cutoff 0.6: error 4.0125" in capsys.readouterr().out
