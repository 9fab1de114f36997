"""Rules for the indexing ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
