from typing import Any

import jax

from semprog.backends.jax.tracer import Tracer
from semprog.ir.calling import Signature
from semprog.types.dtypes import WIDE


def lower(program: Any) -> Any:
    signature = Signature(program)
    jitted = jax.jit(lambda sizes, *xs: Tracer(dict(sizes)).call(program, xs), static_argnums=0)
    wide = any(t.dtype in WIDE for t in program._table.types)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = signature.match(args, kwargs)
        sizes = signature.check(given)
        arrays = {**program.bindings, **given}
        with jax.enable_x64(wide or jax.config.jax_enable_x64):
            return program.unflatten(
                jitted(tuple(sizes.items()), *[arrays[n] for n in program._table.inputs])
            )

    return call
