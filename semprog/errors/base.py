"""The root of the hierarchy, and the decorator that makes a class a variant of its enum."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from semprog.errors.location import Location, Site, caller_site, resolve


class SemprogError(Exception):
    """Anything that semprog refuses. Catch an enum or one of its variants to be more precise."""

    code: ClassVar[str] = "SemprogError"
    """A stable name, such as `"ProgramBuildError.Arity"`."""

    location: Location
    """The line of the user's code that the error is about."""

    _template: ClassVar[str] = ""
    _moved = False

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.location = resolve(caller_site())

    def __init_subclass__(cls) -> None:
        if SemprogError in cls.__bases__ and cls.__module__.startswith("semprog.errors."):
            cls.__module__ = "semprog.errors"
            cls.code = cls.__name__

    def __post_init__(self) -> None:
        self.args = tuple(getattr(self, name) for name in getattr(self, "__match_args__", ()))
        source = getattr(self, "source", None)
        if source is not None:
            self.__cause__ = source
        inherited = getattr(source, "location", None)
        self.location = inherited if isinstance(inherited, Location) else resolve(caller_site())

    @property
    def message(self) -> str:
        """What went wrong, without the location."""
        return self._template.format(e=self) if self._template else super().__str__()

    def _at(self, site: Site) -> Self:
        """Moves the error, and its typed causes, to the line that made the thing at fault."""
        self.location, self._moved = resolve(site), True
        if isinstance(source := getattr(self, "source", None), SemprogError):
            source._at(site)
        return self

    def __str__(self) -> str:
        return f"{self.message}\n  at {self.location}" if self._template else self.message

    def __reduce__(self) -> str | tuple[Any, ...]:
        if not self._template:
            return super().__reduce__()
        given = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return _rebuild, (_VARIANTS[self.code], given), vars(self)


_VARIANTS: dict[str, type[SemprogError]] = {}
_Error = TypeVar("_Error", bound=SemprogError)


def _rebuild(cls: type[SemprogError], given: dict[str, Any]) -> SemprogError:
    return cls(**given)


@dataclass_transform(eq_default=False)
def variant(template: str) -> Callable[[type[_Error]], type[_Error]]:
    """Makes `class _Name(Enum)` the dataclass `Enum.Name`. In the message, `e` is the error.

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


def describe(thing: object) -> str:
    """A short account of an object that a user passed, for messages."""
    if thing is None or isinstance(thing, type):
        return repr(thing)
    if type(thing).__module__.startswith("semprog"):
        return repr(thing)[:200]
    if hasattr(thing, "shape") and hasattr(thing, "dtype") and thing.shape:
        return f"an array of {thing.dtype} with shape {thing.shape}"
    return f"{reprlib.repr(thing)} ({type(thing).__name__})"
