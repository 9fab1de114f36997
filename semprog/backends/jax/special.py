"""Rules for the special ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
