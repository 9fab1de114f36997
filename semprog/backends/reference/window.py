"""Rules for the window ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
