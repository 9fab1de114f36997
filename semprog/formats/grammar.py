"""The grammar of the text form, and a reader that turns its faults into typed errors.

Specs and files spell their types, guards and attributes in this grammar too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput

from semprog._threads import AST_LOCK, cached_property
from semprog.errors import FileError, Location, SemprogError
from semprog.errors.base import blame

MAX_BRACKETS = 256
"""How deeply brackets of all kinds may nest."""

GRAMMAR = r"""
text: function* program
function: "function" "@" name "(" inputs ")" "{" bounds block "}"
program: "program" "@" name "(" inputs ")" "{" bounds block "}"
inputs: _list{input}
input: VALUE ":" type "bound"?
bounds: bound*
bound: DIM dimension_name "<=" natural | SIZE dimension_name ["<=" natural]
block: operation* "return" values
operation: [results "="] (NAME | STRING) "(" values ")" [attributes] [types] [guards] _notes body*
_notes: [loc] [scope]
results: VALUE ("," VALUE)*
values: _list{VALUE}
attributes: "{" _list{attribute} "}"
attribute: name "=" literal
types: ":" type ("," type)*
guards: "where" guard ("," guard)*
loc: "loc" "(" string "," natural "," natural ")"
scope: "scope" "(" string ")"
body: "body" "(" inputs ")" "{" block "}" | "body" "@" name -> shared

type: dtype "[" _list{extent} "]"
?dtype: built_in | "external" "(" built_in ["," string] ")" -> external
!built_in: "bool" | "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64"
    | "f16" | "bf16" | "f32" | "f64" | "c64" | "c128"

!guard: extent ("==" | "<=" | ">=") extent
!?extent: term | extent ("+" | "-") term -> arithmetic
!?term: factor | term ("*" | "//" | REMAINDER) factor -> arithmetic
?factor: natural | "(" extent ")" | "-" factor -> negative
    | dimension_name -> dimension
    | "min" "(" extent ("," extent)+ ")" -> minimum
    | "cut" "(" natural ["," extent] ")" -> cut
    | "max" "(" extent ("," extent)+ ")" -> maximum
?dimension_name: word | "$" string

?literal: extent | truth | string | dtype
    | "none" -> none
    | (real | complex) -> number
    | "bytes" "(" string ")" -> hexadecimal
    | "enum" "(" string "," string ")" -> member
    | "(" (literal "," _list{literal})? ")" -> sequence
    | dtype "(" element ")" -> scalar
    | type "(" _list{element} ")" -> array
    | "@" natural -> stored
?element: truth | part | complex
complex: "complex" "(" part "," part ")"
?part: real | natural | "-" natural -> negative
real: FLOAT | "nan" -> nan | "nan" "(" natural ")" -> nan
!truth: "true" | "false"

?name: word | string
word: NAME
string: STRING
natural: INT
_list{item}: (item ("," item)* ","?)?

DIM: "dim"
SIZE.2: /size(?=\s+[\w$])/
NAME: /[A-Za-z_][A-Za-z0-9_.]*/
STRING: /"(?:[^"\\\n]|\\.)*+"/
INT: /[0-9]++/
FLOAT.2: "-"? ((INT "." INT? | "." INT) EXPONENT? | INT EXPONENT | /inf(?![\w.])/)
EXPONENT: /[eE][-+]?[0-9]+/
VALUE: "%" (/[A-Za-z0-9_.]+/ | STRING)
REMAINDER.2: /%(?!"|[\w.]++(?:\s|#.*)*+(?:=(?!=)|,(?:\s|#.*)*+%))/
%ignore /\s+/
%ignore /#.*/
"""

_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TERMINALS = {
    "NAME": "a name",
    "STRING": "a quoted string",
    "INT": "an integer",
    "FLOAT": "a float",
    "VALUE": "a value such as %x",
    "REMAINDER": "'%'",
    "$END": "the end of the text",
}
_WORD = re.compile(r'%?[\w.]+|"[^"\n]*"|[<>=]=|//|.')
_EXCERPT_WIDTH = 100


class Fault(Exception):
    """A mistake that a rule found, at a token or else at the last one read."""

    def __init__(self, reason: str, token: Token | None = None) -> None:
        self.reason, self.token = reason, token


@dataclass(frozen=True)
class Source:
    """Some text, and what errors call it."""

    text: str
    name: str

    def locate(self, token: Any) -> Location:
        return Location(self.name, token.line, token.column)

    def excerpt(self, place: Location) -> str:
        """The line, or the part of it around the column, with a caret beneath."""
        line = self.text.split("\n", place.line)[place.line - 1]
        start = max(place.column - 1 - _EXCERPT_WIDTH * 3 // 4, 0)
        shown = "".join(c if c.isprintable() else " " for c in line[start:][:_EXCERPT_WIDTH])
        margin = f"  {place.line} | "
        return f"{margin}{shown}\n{' ' * (len(margin) + place.column - 1 - start)}^"

    def syntax_error(self, reason: str, place: Location) -> FileError:
        return blame(FileError.Syntax(reason, place.line, place.column, self.excerpt(place)), place)


class Reader:
    """Reads some rules of the grammar, handing each match to a transformer as it is made."""

    def __init__(self, transformer: Transformer[Token, Any], *starts: str) -> None:
        self._transformer, self._starts = transformer, list(starts)

    @cached_property
    def _lark(self) -> Lark:
        with AST_LOCK:  # Lark reads its grammar's strings with `ast`.
            return Lark(GRAMMAR, parser="lalr", start=self._starts, transformer=self._transformer)

    def read(self, source: Source, start: str) -> Any:
        parser: Any = self._lark.parse_interactive(source.text, start)
        last = token = Token("", "", line=1, column=1)
        depth = 0
        try:
            for following in parser.iter_parse():  # A rule is matched when the next token comes.
                last, token = token, following
                if (depth := depth + _DEPTH.get(token, 0)) > MAX_BRACKETS:
                    raise FileError.LimitExceeded("the nesting of brackets", MAX_BRACKETS)
            last = token
            return parser.feed_eof(token)
        except UnexpectedInput as error:
            found, place = _unexpected(error, source, token)
            reason = f"expected {self._listed(parser.accepts())}, but found {found}"
            raise source.syntax_error(reason, place) from None
        except Fault as fault:
            raise source.syntax_error(fault.reason, source.locate(fault.token or last)) from None
        except SemprogError as error:
            raise blame(error, source.locate(last)) from error.__cause__

    def _listed(self, terminals: Iterable[str]) -> str:
        names = {
            _TERMINALS.get(t) or repr(self._lark.get_terminal(t).pattern.value) for t in terminals
        }
        *others, final = sorted(names)
        return f"{', '.join(others)} or {final}" if others else final


def _unexpected(error: Any, source: Source, last: Any) -> tuple[str, Location]:
    """What was found in place of what the grammar allows, and where."""
    if not isinstance(error, UnexpectedCharacters) and error.token.type == "$END":
        return _TERMINALS["$END"], Location(source.name, last.line, last.column + len(last))
    match = _WORD.match(source.text, error.pos_in_stream)
    word = match[0][:40] if match else ""
    return "a string that does not end" if word == '"' else repr(word), source.locate(error)
