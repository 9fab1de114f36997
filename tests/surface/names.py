"""Finds every public name of semprog."""

import dis
import enum
import inspect
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

from pydantic import BaseModel

import semprog as sp
from semprog import debug, remarks, transforms
from semprog.numpy._indexing import Selection

NOT_CONSTRUCTED = {
    *(sp.Alias, sp.Dim, sp.DType, sp.Effect, sp.ExtensionOp, sp.LoweredFunction, sp.Op, sp.Value),
    *(sp.Operation, sp.Program, sp.typing.JaxEquation, sp.testing.Raised, remarks.Engine),
    *(transforms.Context, transforms.Site),
    *(getattr(debug, name) for name in debug.__all__ if name[0].isupper()),
} - {debug.CheckFinite, debug.Print}
"""Users get these from other calls, so their constructors are private."""

_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift"
_PROTOCOLS = "lt le gt ge neg pos abs invert round call getitem iter len enter exit"
SPECIAL = {
    *(f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r")),
    *(f"__{name}__" for name in _PROTOCOLS.split()),
}

FIELD = object()
"""Stands for an attribute that only instances have."""


class Name(NamedTuple):
    module: str
    path: str
    thing: object

    def __str__(self):
        return f"{self.module}.{self.path}"

    @property
    def signature(self):
        """The parameters that users pass; None if users do not call it."""
        thing, is_member = self.thing, "." in self.path
        if not inspect.isclass(thing):
            if not is_routine(thing) or self.path.rpartition(".")[2] in SPECIAL - {"__call__"}:
                return None
            parameters = list(inspect.signature(thing).parameters.values())
            has_self = is_member and inspect.isfunction(thing) and not self.is_static
            return inspect.Signature(parameters[has_self:])
        if issubclass(thing, BaseModel):
            return inspect.Signature([_keyword(*item) for item in thing.model_fields.items()])
        is_enum = issubclass(thing, enum.Enum) or (issubclass(thing, Exception) and not is_member)
        return None if is_enum or thing in NOT_CONSTRUCTED else inspect.signature(thing)

    @property
    def is_static(self):
        owner, _, name = self.path.rpartition(".")
        cls = inspect.getattr_static(modules()[self.module], owner, None)
        return isinstance(inspect.getattr_static(cls, name, None), staticmethod)


def _keyword(name, field):
    default = (
        inspect.Parameter.empty
        if field.is_required()
        else field.get_default(call_default_factory=True)
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)


def is_routine(thing):
    return inspect.isfunction(thing) or inspect.ismethod(thing)


def modules(module=sp):
    """The public modules, by name."""
    found = {module.__name__: module}
    for name in module.__all__:
        if isinstance(inner := getattr(module, name), ModuleType):
            found |= modules(inner)
    return found


def is_ours(cls):
    return inspect.isclass(cls) and cls.__module__.startswith("semprog")


def public_classes():
    listed = (getattr(module, name) for module in modules().values() for name in module.__all__)
    return set(filter(is_ours, listed))


def _attributes(cls):
    """What a class defines, declares, or assigns in `__init__`."""
    init = vars(cls).get("__init__")
    code = dis.get_instructions(inspect.unwrap(init)) if inspect.isfunction(init) else ()
    stores = (pair for pair in pairwise(code) if pair[1].opname == "STORE_ATTR")
    assigned = [store.argval for load, store in stores if "self" in str(load.argval)]
    return [*inspect.get_annotations(cls), *assigned, *vars(cls)]


def _members(cls, public):
    """The public members of a class, but for those that a public base has already."""
    bases = [base for base in cls.__mro__[1:] if base in public]
    inherited = {name for base in bases for c in base.__mro__ for name in _attributes(c)}
    for name in sorted({name for c in cls.__mro__ if is_ours(c) for name in _attributes(c)}):
        member = getattr(cls, name, FIELD)
        refuses = "NoReturn" in str(getattr(member, "__annotations__", {}).get("return"))
        special = name in SPECIAL and member is not None
        if (special or not name.startswith(("_", "model_"))) and not (refuses or name in inherited):
            yield name, member


def names():
    """Each public name, with a class's members after it."""
    public = public_classes()

    def with_members(name):
        yield name
        if name.thing is sp.Value.at:
            for key, member in _members(Selection, public):
                yield Name(name.module, f"{name.path}[index].{key}", member)
        if is_ours(name.thing) and name.thing.__name__ == name.path.rpartition(".")[2]:
            for key, member in _members(name.thing, public):
                yield from with_members(Name(name.module, f"{name.path}.{key}", member))

    for path, module in sorted(modules().items()):
        for key in sorted(module.__all__):
            if not isinstance(thing := getattr(module, key), ModuleType):
                yield from with_members(Name(path, key, thing))
