"""The `semprog` command."""

from semprog.cli.commands import main

__all__ = ["main"]
