"""One stream that says why the library, or a user's pass, did what it did."""

from semprog.remarks.engine import Engine, Policy, collect, emit, enabled, new_id
from semprog.remarks.record import Level, Reason, Remark, RemarkKind, RemarkWarning
from semprog.remarks.writers import Format

__all__ = [
    "Engine",
    "Format",
    "Level",
    "Policy",
    "Reason",
    "Remark",
    "RemarkKind",
    "RemarkWarning",
    "collect",
    "emit",
    "enabled",
    "new_id",
]
