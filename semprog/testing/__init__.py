"""Tools for tests of programs, transforms and extension ops."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from semprog.testing.declarations import check_op
from semprog.testing.equivalence import assert_equivalent
from semprog.testing.raising import Raised, raises
from semprog.testing.rules import check_rule

if TYPE_CHECKING:
    from semprog.testing import strategies
else:

    def __getattr__(name: str) -> object:
        """Imports `strategies` on first use, since it alone needs Hypothesis."""
        if name == "strategies":
            if find_spec("hypothesis") is None:
                message = "testing.strategies needs the hypothesis package: pip install hypothesis"
                raise ModuleNotFoundError(message, name="hypothesis")
            return import_module("semprog.testing.strategies")
        raise AttributeError(f"module 'semprog.testing' has no attribute {name!r}")


__all__ = ["Raised", "assert_equivalent", "check_op", "check_rule", "raises", "strategies"]
