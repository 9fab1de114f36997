"""Writes polynomials as people do, putting back the `min`, `max` and `%` that they hide."""

from __future__ import annotations

import json
import re
from functools import lru_cache

from semprog.types import polynomials as P
from semprog.types.dtypes import BY_NAME
from semprog.types.polynomials import Atom, Poly

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(\.[0-9]+)?")
_KEYWORDS = frozenset(BY_NAME) | {
    *("program", "body", "dim", "bound", "return", "where", "loc", "min", "max", "cut"),
    *("true", "false", "none", "nan", "inf", "complex", "bytes", "external", "enum"),
}


def write_name(name: str) -> str:
    """A dimension's name, quoted if it could be read as anything else."""
    plain = _PLAIN_NAME.fullmatch(name) and name.partition(".")[0] not in _KEYWORDS
    return name if plain else f"${json.dumps(name)}"


@lru_cache(maxsize=4096)
def write(poly: Poly) -> str:
    """An expression that has Python's syntax and meaning."""
    if (text := _as_extremum(poly) or _as_remainder(poly)) is not None:
        return text
    text = ""
    for monomial, coefficient in sorted(poly, key=lambda term: term[1] < 0):
        scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        alone = len(monomial) == 1 and coefficient == 1
        factors = [_write_atom(atom, enclose=not alone) for atom in monomial]
        sign = (" - " if coefficient < 0 else " + ") if text else "-" * (coefficient < 0)
        text += sign + "*".join(scale + factors)
    return text or "0"


def _write_atom(atom: Atom, *, enclose: bool) -> str:
    if atom.name.startswith(P.CUT):
        number = atom.name.removeprefix(P.CUT)
        return f"cut({number}, {atom.bound.text})" if atom.bound else f"cut({number})"
    if atom.name:
        return write_name(atom.name)
    if atom.kind == "positive":
        return f"max({write(atom.lhs)}, 0)"
    text = f"{_operand(atom.lhs)} // {_operand(atom.rhs)}"
    return f"({text})" if enclose else text


def _operand(poly: Poly) -> str:
    atom = P.as_atom(poly)
    simple = (atom is not None and atom.kind != "quotient") or P.as_constant(poly) is not None
    return write(poly) if simple else f"({write(poly)})"


def _as_extremum(poly: Poly) -> str | None:
    for monomial, sign in reversed(poly):
        if len(monomial) == 1 and monomial[0].kind == "positive" and abs(sign) == 1:
            rest = P.subtract(poly, ((monomial, sign),))
            other = P.add(rest, P.multiply(P.constant(sign), monomial[0].lhs))
            if len(other) < len(rest) + len(monomial[0].lhs) - 1:
                a, b = (other, rest) if sign > 0 else (rest, other)
                return f"{'max' if sign > 0 else 'min'}({write(a)}, {write(b)})"
    return None


def _as_remainder(poly: Poly) -> str | None:
    for atom in (atom for atom in P.outer_atoms(poly) if atom.kind == "quotient"):
        if P.factor_out(poly, atom) == (P.negate(atom.rhs), atom.lhs):
            return f"{_operand(atom.lhs)} % {_operand(atom.rhs)}"
    return None
