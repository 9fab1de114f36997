"""Rules for the reduction ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
