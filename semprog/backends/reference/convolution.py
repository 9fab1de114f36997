"""Rules for the convolution ops."""

from semprog.backends.rules import Rules

RULES: Rules = {}
