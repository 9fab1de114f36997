"""Rules for the contraction ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
