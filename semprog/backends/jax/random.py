"""Rules for the random ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
