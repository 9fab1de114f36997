"""The root of the hierarchy, and the decorator that makes a class a variant of its enum."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from types import FunctionType
from typing import Any, ClassVar, TypeVar, dataclass_transform

from semprog.errors.escaping import printable, printable_lines
from semprog.errors.location import (
    OUTER_SCOPE,
    SCOPE,
    Loc,
    Location,
    caller_loc,
    join_scopes,
    resolve,
    scope_of,
)


class SemprogError(Exception):
    """Anything that semprog refuses. Catch an enum or one of its variants to be more precise."""

    code: ClassVar[str] = "SemprogError"
    """A stable name, such as `"ProgramBuildError.Arity"`."""

    location: Location
    """The line of the user's code that the error is about."""

    scope: str = ""
    """The scope of the operation that the error is about, along its whole call path."""

    _template: ClassVar[str] = ""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.location = resolve(caller_loc())

    def __init_subclass__(cls) -> None:
        if SemprogError in cls.__bases__ and cls.__module__.startswith("semprog.errors."):
            cls.__module__ = "semprog.errors"
            cls.code = cls.__name__

    def __post_init__(self) -> None:
        self.args = tuple(getattr(self, name) for name in getattr(self, "__match_args__", ()))
        source = getattr(self, "source", None)
        if source is not None:
            self.__cause__ = source
        if isinstance(source, SemprogError):
            self.location, self._blamed = source.location, is_blamed(source)
            self.scope = source.scope
        else:
            self.location = resolve(caller_loc())
            self.scope = join_scopes(OUTER_SCOPE.get(), SCOPE.get())

    @property
    def message(self) -> str:
        """What went wrong, without the location."""
        if not self._template:
            return printable_lines(super().__str__())
        parts = [self._template.format(e=self), getattr(self, "fix", "")]
        return printable_lines("; ".join(filter(None, parts)))

    def __str__(self) -> str:
        within = f", in {printable(self.scope)}" if self.scope else ""
        return f"{self.message}\n  at {self.location}{within}" if self._template else self.message

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self._template:
            return super().__reduce__()
        given = {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]
        state = {name: x for name, x in vars(self).items() if name not in _LOCAL}
        return _rebuild, (_VARIANTS[self.code], given), state


_LOCAL = ("operation", "reproducer", "_shrink")
"""The attributes that hold programs, which a pickled error leaves behind."""
_VARIANTS: dict[str, type[SemprogError]] = {}
_Error = TypeVar("_Error", bound=SemprogError)


def blame(error: _Error, loc: Loc) -> _Error:
    """Moves an error, and its typed causes, to the line that made the thing at fault."""
    vars(error).update(location=resolve(loc), _blamed=True)
    error.scope = join_scopes(OUTER_SCOPE.get(), scope_of(loc)) or error.scope
    if isinstance(source := getattr(error, "source", None), SemprogError):
        blame(source, loc)
    return error


def is_blamed(error: SemprogError) -> bool:
    """Whether an error is at the line of a thing at fault, and not just where it arose."""
    return bool(vars(error).get("_blamed"))


def _rebuild(cls: type[SemprogError], given: dict[str, Any]) -> SemprogError:
    return cls(**given)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def variant(template: str) -> Callable[[type[_Error]], type[_Error]]:
    """Makes `class _Name(Enum)` the dataclass `Enum.Name`. In the message, `e` is the error.

    A field named `fix` is advice, which follows the message.

    The enum declares `Name: TypeAlias = "_Name"` for type checkers; this replaces that string.
    """

    def declare(cls: type[_Error]) -> type[_Error]:
        cls = dataclass(eq=False)(cls)
        enum = cls.__bases__[0]
        cls.__name__ = cls.__name__.removeprefix("_")
        cls.__qualname__ = cls.code = f"{enum.__name__}.{cls.__name__}"
        cls.__module__ = enum.__module__
        cls._template = template
        setattr(enum, cls.__name__, cls)
        _VARIANTS[cls.code] = cls
        return cls

    return declare


class Brief(reprlib.Repr):
    """Writes a user's object in a few words, with no array's contents and no addresses."""

    def repr1(self, x: Any, level: int) -> str:
        return _name(x) or super().repr1(x, level)


def describe(thing: object) -> str:
    """A short account of an object that a user passed, for messages."""
    return printable(_name(thing) or f"{Brief().repr(thing)} ({type(thing).__name__})")


def _name(thing: Any) -> str | None:
    """Words for a thing that say what kind of thing it is, unless it is plain data."""
    if isinstance(thing, type):
        return f"the class {thing.__name__}"
    if isinstance(thing, FunctionType):
        return f"the function {thing.__name__}"
    if thing is None or type(thing).__module__.startswith("semprog"):
        return repr(thing)[:200]
    if hasattr(thing, "shape") and hasattr(thing, "dtype") and thing.shape:
        return f"an array of {thing.dtype} with shape {thing.shape}"
    return None
