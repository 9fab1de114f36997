"""Asserts that code raises an error, by its class and fields."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from semprog.errors import ArgumentError, SemprogError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import describe

_Error = TypeVar("_Error", bound=BaseException)

_ABSENT = object()


class Raised(Generic[_Error]):
    """The context manager that `raises` gives."""

    value: _Error
    """After the block, the error or the link of its `source` chain that matched."""

    def __init__(
        self,
        variant: type[_Error],
        fields: Mapping[str, Any],
        match: str | re.Pattern[str] | None = None,
    ) -> None:
        self._variant, self._fields, self._match = variant, fields, match

    def __enter__(self) -> Self:
        return self

    def __exit__(self, cls: object, error: BaseException | None, _: TracebackType | None) -> bool:
        __tracebackhide__ = True
        expected = _show(self._variant, self._fields)
        if error is None:
            raise AssertionError(f"expected {expected}, but nothing was raised")
        for link in _chain(error):
            if isinstance(link, self._variant) and not self._misses(link):
                self.value = link
                return True
        if not isinstance(error, SemprogError | self._variant):
            return False
        links = "\n  from ".join(map(self._account, _chain(error)))
        raise AssertionError(f"expected {expected}, but got\n  {links}") from error

    def _misses(self, error: BaseException) -> list[str]:
        """A sentence for each field that is not as expected."""
        found = {name: getattr(error, name, _ABSENT) for name in self._fields}
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        is_said = self._match is None or re.search(self._match, text)
        return ([] if is_said else [f"its message {text!r} lacks {self._match!r}"]) + [
            f"it has no {name}" if have is _ABSENT else f"{name} is {have!r}, not {want!r}"
            for (name, want), have in zip(self._fields.items(), found.values(), strict=True)
            if have is _ABSENT or have != want
        ]

    def _account(self, error: BaseException) -> str:
        if not dataclasses.is_dataclass(error):
            shown = repr(error)
        else:
            names = [field.name for field in dataclasses.fields(error) if field.name != "source"]
            shown = _show(type(error), {name: getattr(error, name) for name in names})
        misses = self._misses(error) if isinstance(error, self._variant) else []
        return f"{shown}: {'; '.join(misses)}" if misses else shown


def _chain(error: object) -> Iterator[BaseException]:
    while isinstance(error, BaseException):
        yield error
        error = getattr(error, "source", None)


def _show(cls: type, fields: Mapping[str, Any]) -> str:
    return f"{cls.__qualname__}({', '.join(f'{name}={item!r}' for name, item in fields.items())})"


@checked_call
def raises(
    variant: type[_Error], /, *, match: str | re.Pattern[str] | None = None, **fields: Any
) -> Raised[_Error]:
    """Asserts that a `with` block raises `variant`, with attributes that equal `fields`.

    `match` is a regular expression to search its message for.
    Any link of the error's `source` chain may be the one that matches. Another error of semprog's
    fails the assertion, and any other exception passes through.
    """
    if not (isinstance(variant, type) and issubclass(variant, BaseException)):
        expected = "an error class, such as ProgramBuildError.Arity"
        raise ArgumentError.WrongType("variant", expected, describe(variant))
    if "match" in getattr(variant, "__annotations__", ()) and match is not None:
        return Raised(variant, {**fields, "match": match})  # A user's error with such a field.
    return Raised(variant, fields, require_type(match, str | re.Pattern | None, "match"))
