"""Gives a type and a line to whatever goes wrong while JAX traces a function."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

from semprog.errors import FrontendError, ProgramBuildError, SemprogError
from semprog.errors.location import Site
from semprog.frontends.jax.locations import error_site


@contextmanager
def typed_errors(name: str, site: Site | None = None) -> Iterator[None]:
    """Blames the function `name`, at `site` or else at the user's line that raised."""
    try:
        yield
    except SemprogError:
        raise
    except jax.errors.TracerBoolConversionError as error:
        construct, fix = "a Python branch on a JAX array", "use jax.lax.cond or jnp.where"
        refusal = ProgramBuildError.UnsupportedControlFlow(construct, fix=fix)
        raise refusal._at(site or error_site(error)) from error
    except Exception as error:
        raise FrontendError.TracingFailed(name, error)._at(site or error_site(error)) from error
