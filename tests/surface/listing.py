"""The public surface as lines of text, and what it takes for a later line to keep a promise."""

import ast
import enum
import inspect

import click

from semprog.cli import main
from tests.support import ROOT
from tests.surface.names import is_ours, names, public_classes

PATH = ROOT / "spec/surface.txt"


class _Shown(str):
    __repr__ = str.__str__


def _default(name, default):
    """A default as it is written. An error's are wording, which is no promise."""
    if default is inspect.Parameter.empty:
        return default
    is_member = isinstance(default, enum.Enum)
    text = f"{type(default).__name__}.{default.name}" if is_member else repr(default)
    return _Shown("..." if text.startswith(("<", "_")) or name.module == "semprog.errors" else text)


def parameters(name):
    """The parameters of a name with their defaults, in parentheses; nothing if it is not called."""
    if name.signature is None:
        return ""
    bare = [
        p.replace(annotation=p.empty, default=_default(name, p.default))
        for p in name.signature.parameters.values()
    ]
    return str(inspect.Signature(bare))


def _is_built_in_error(cls):
    return cls.__module__ == "builtins" and issubclass(cls, Exception)


def _python_lines():
    public = public_classes()
    for name in names():
        yield f"{name}{parameters(name)}"
        if isinstance(name.thing, enum.Enum) and name.path.endswith(name.thing.name):
            yield f"{name} is {name.thing.value!r}"
        if is_ours(name.thing):
            bases = [b for b in name.thing.__mro__[1:] if b in public or _is_built_in_error(b)]
            implied = {older for base in bases for older in base.__mro__[1:]}
            yield from (f"{name} is a {base.__name__}" for base in bases if base not in implied)


def _command_lines():
    for name, command in sorted(main.commands.items()):
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        yield f"$ semprog {name} {' '.join(p.human_readable_name for p in arguments)}"
        for option in (p for p in command.params if p not in arguments):
            yield from (f"$ semprog {name} {flag}" for flag in option.opts + option.secondary_opts)


def current():
    return [*_python_lines(), *_command_lines()]


def stored():
    return PATH.read_text().splitlines()


def _parameters(line):
    """Of each parameter: its position, the keyword that reaches it, and its default."""
    spec = ast.parse(f"def f({line.partition('(')[2]}: pass").body[0].args
    ordered = spec.posonlyargs + spec.args
    defaults = [None] * (len(ordered) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
    found = [
        (
            ordered.index(p) if p in ordered else None,
            None if p in spec.posonlyargs else p.arg,
            default and ast.unparse(default),
        )
        for p, default in zip(ordered + spec.kwonlyargs, defaults, strict=True)
    ]
    rest = [(f"*{len(ordered)}", None, "()")] if spec.vararg else []
    return found + rest + ([(None, "**", "{}")] if spec.kwarg else [])


def keeps(new, old):
    """Whether every call that fits the old line fits the new one, and means the same."""
    if "(" not in old or "(" not in new:
        return "(" not in old
    extra = _parameters(new)
    for promised in _parameters(old):
        same = (p for p in extra if all(a in (None, b) for a, b in zip(promised, p, strict=True)))
        if (found := next(same, None)) is None:
            return False
        extra.remove(found)
    return all(default is not None for *_, default in extra)


def broken(old_lines, new_lines):
    """The old lines whose promise the new ones do not keep."""
    new = {line.partition("(")[0]: line for line in new_lines}
    now = ((old, new.get(old.partition("(")[0])) for old in old_lines)
    return [old for old, line in now if line is None or not keeps(line, old)]
