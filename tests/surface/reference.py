"""Writes the API reference from the docstrings."""

import ast
import enum
import inspect
import textwrap
from functools import cache, cached_property
from itertools import groupby, pairwise

from tests.support import ROOT
from tests.surface.listing import parameters
from tests.surface.names import is_ours, is_routine, modules, names

FOLDER = ROOT / "docs/api"


@cache
def _attribute_docstrings():
    """The strings that follow assignments in the source, by class and name."""
    found = {}
    for path in ROOT.glob("semprog/**/*.py"):
        tree = ast.parse(path.read_text())
        scopes = [("", tree), *((c.name, c) for c in tree.body if isinstance(c, ast.ClassDef))]
        for owner, scope in scopes:
            inits = [f for f in scope.body if getattr(f, "name", "") == "__init__"]
            for statement, after in pairwise(scope.body + [s for f in inits for s in f.body]):
                match statement, after:
                    case (
                        ast.AnnAssign(target) | ast.Assign([target]),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        found[owner, ast.unparse(target).removeprefix("self.")] = text
    return found


def is_defined(thing):
    """Whether it is a class, a function or a property, and so has a docstring of its own."""
    return is_ours(thing) or is_routine(thing) or isinstance(thing, property | cached_property)


def docstring(name):
    if not is_defined(name.thing):
        owner, _, key = name.path.rpartition(".")
        owner = owner.replace(".", "._").rpartition(".")[2]  # As a variant's class is written.
        return inspect.cleandoc(_attribute_docstrings().get((owner, key), ""))
    text = inspect.cleandoc(name.thing.__doc__ or "")
    return "" if text.startswith(f"{name.path.rpartition('.')[2]}(") else text  # A dataclass's own.


def _item(name, text):
    return f"- `{name.path}{parameters(name)}`: {textwrap.indent(text, '  ').lstrip()}"


def _listed(title, group):
    return [textwrap.fill(f"{title}: {', '.join(f'`{key}`' for key in group)}.", 100)] * bool(group)


def _class(head, members):
    own = [m for m in members if m.path.count(".") == 1 or "[" in m.path]
    described = [m for m in own if docstring(m) and not m.path.endswith("__")]
    described += [m for m in own if m.path.endswith("__call__")]
    plain = [m.path.partition(".")[2] for m in own if m not in described]
    fields = [key for key in plain if not key.startswith("_")]
    if head.module == "semprog.ops":  # The attributes are the parameters.
        return [_item(head, docstring(head))]
    return [
        f"## {head.path}",
        *[f"`{head.path}{parameters(head)}`"] * bool(parameters(head)),
        docstring(head),
        *_listed("Members" if issubclass(head.thing, enum.Enum) else "Attributes", fields),
        *_listed("Special methods", [key for key in plain if key not in fields]),
        *["\n".join(_item(m, docstring(m)) for m in described)] * bool(described),
    ]


def _page(module, contents):
    items, constants, classes = [], [], []
    for _, (head, *members) in groupby(contents, lambda name: name.path.partition(".")[0]):
        original = getattr(head.thing, "__name__", head.path)
        if is_ours(head.thing):
            (items if module == "semprog.ops" else classes).extend(_class(head, members))
        elif inspect.isfunction(head.thing) and original != head.path:
            items.append(f"- `{head.path}`: Another name of `{original}`.")
        elif text := docstring(head):
            items.append(_item(head, text))
        else:
            constants.append(head.path)
    intro = inspect.cleandoc(modules()[module].__doc__)
    parts = [f"# {module}", intro, *_listed("Constants", constants), "\n".join(items), *classes]
    return "\n\n".join(filter(None, parts)) + "\n"


def pages():
    """The text of each page, by path."""
    found = {
        FOLDER / f"{module}.md": _page(module, contents)
        for module, contents in groupby(names(), lambda name: name.module)
    }
    rows = "\n".join(f"- [`{path.stem}`]({path.name})" for path in found)
    about = "Each public name, with its docstring. `python -m tests.surface` writes these pages."
    return found | {FOLDER / "README.md": f"# API reference\n\n{about}\n\n{rows}\n"}
