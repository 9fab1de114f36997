"""Gives a type and a line to whatever goes wrong while JAX traces a function."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from semprog.errors import FrontendError, ProgramBuildError, SemprogError
from semprog.errors.base import blame
from semprog.errors.location import Loc
from semprog.frontends.jax.locations import error_loc


@contextmanager
def typed_errors(name: str, loc: Loc | None = None) -> Iterator[None]:
    """Blames the function `name`, at `loc` or else at the user's line that raised."""
    try:
        yield
    except SemprogError:
        raise
    except jax.errors.TracerBoolConversionError as error:
        construct, fix = "a Python branch on a JAX array", "use jax.lax.cond or jnp.where"
        refusal = ProgramBuildError.UnsupportedControlFlow(construct, fix=fix)
        raise blame(refusal, loc or error_loc(error)) from error
    except Exception as error:
        raise blame(FrontendError.TracingFailed(name, error), loc or error_loc(error)) from error
