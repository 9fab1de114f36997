"""Rules for the sorting ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
