"""Rules for the fft ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
