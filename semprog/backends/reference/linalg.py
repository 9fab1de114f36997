"""Rules for the linalg ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
