"""Two parts of Python 3.11 that threads cannot share as they are."""

import functools
import sys
import threading
from typing import TYPE_CHECKING

__all__ = ["AST_LOCK", "cached_property"]

AST_LOCK = threading.Lock()
"""Held around `ast.parse`, which raises `SystemError` if two threads are in it at once."""

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, so that two properties can deadlock."""

        def __get__(self, instance: object, owner: object = None) -> object:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
