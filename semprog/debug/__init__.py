"""Tools for looking inside a program: its numbers, its time and its shape."""

from semprog.debug.drawing import Drawing, draw
from semprog.debug.nonfinite import Origin, find_nonfinite
from semprog.debug.probes import CheckFinite, Print, check_finite, print
from semprog.debug.profiling import profile
from semprog.debug.shrinking import Reproducer, shrink
from semprog.debug.summary import ArraySummary, ValueSummary, inspect
from semprog.debug.timings import Profile, Timing

__all__ = [
    "ArraySummary",
    "CheckFinite",
    "Drawing",
    "Origin",
    "Print",
    "Profile",
    "Reproducer",
    "Timing",
    "ValueSummary",
    "check_finite",
    "draw",
    "find_nonfinite",
    "inspect",
    "print",
    "profile",
    "shrink",
]
