"""`spec/errors.md` lists every variant, and its examples raise what they say."""

import re

from semprog import testing
from semprog.errors.base import _VARIANTS
from tests.core.test_errors import MIRRORED
from tests.support import ROOT

PAGE = ROOT / "spec/errors.md"


def test_every_variant_has_a_row_with_its_fields():
    listed = {}
    for section in re.split(r"^## ", PAGE.read_text(), flags=re.M):
        enum = section.split()[0]
        if enum.endswith("Error"):
            for name, fields in re.findall(r"^\| `(\w+)` \|(.*?)\| \S.* \|$", section, re.M):
                listed[f"{enum}.{name}"] = tuple(re.findall(r"\w+", fields))
    assert listed == {code: cls.__match_args__ for code, cls in _VARIANTS.items()}


def test_every_variant_has_a_docstring_of_its_own():
    for cls in _VARIANTS.values():
        assert cls.__doc__.endswith(".") and cls.__bases__[0].__doc__.endswith("."), cls.code


def test_every_enum_is_in_the_overview():
    listed = re.findall(r"^\| \[`(\w+)`\]", PAGE.read_text(), re.M)
    assert set(listed) == {code.partition(".")[0] for code in _VARIANTS}


def test_every_mirrored_variant_has_an_example_that_raises_it(monkeypatch):
    raises, checks, namespace = testing.raises, [], {"__name__": "__main__"}

    def watch(variant, /, **fields):
        checks.append(raises(variant, **fields))
        return checks[-1]

    monkeypatch.setattr(testing, "raises", watch)
    for block in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M):
        exec(compile(block, PAGE, "exec"), namespace)
    raised = {check.value.code for check in checks}
    assert raised >= {f"{enum}.{name}" for enum, names in MIRRORED.items() for name in names}
    assert {check.value.location.file for check in checks} == {str(PAGE)}
