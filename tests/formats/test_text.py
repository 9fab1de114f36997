"""The text form as people write it: loosely, and sometimes wrongly."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semprog as sp
from semprog.errors import ArgumentError, DimensionError, FileError, SemprogError
from semprog.formats import text as text_format
from semprog.formats.grammar import GRAMMAR
from tests.formats.support import ATTRIBUTES, EXTENSIONS, model, tagged
from tests.support import ROOT

CASES = (Path(__file__).parent / "errors.txt").read_text().split("---\n")
PROGRAM = model()
TEXT = str(PROGRAM)
TOKEN = re.compile(r'%?"(?:[^"\\]|\\.)*"|%?[\w.]+|[=<>]=|//|\S')


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_an_error_points_at_its_place(case):
    mark = re.search(r"#! (\w+\.\w+): (.*)\n(# *\^)?", case)
    with pytest.raises(SemprogError) as caught:
        sp.parse(case, extensions=EXTENSIONS, filename="case.txt")
    error = caught.value
    assert error.code == mark[1]
    assert mark[2] in error.message.partition("\n")[0]
    line = case.count("\n", 0, mark.start()) + 1
    assert (error.location.file, error.location.line) == ("case.txt", line)
    assert not mark[3] or error.location.column == len(mark[3])
    shown, caret = getattr(error, "__notes__", [error.message])[-1].splitlines()[-2:]
    assert shown[len(caret) - 1] == case.splitlines()[line - 1][error.location.column - 1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " # note: }\r"),
        TEXT.replace("\n", " "),
        TEXT.replace("  ", "\t").replace(" = ", "\xa0=\xa0"),
        " # , = %\n".join(TOKEN.findall(TEXT)),
        re.sub(r" ?([=,:%(){}]) ?", r"\1", TEXT),
        PROGRAM.to_text(types=False, indent=0),
        PROGRAM.to_text(locations=True, indent=5),
    ],
    ids=range(8),
)
def test_layout_does_not_matter(text):
    assert sp.parse(text, extensions=EXTENSIONS).fingerprint == PROGRAM.fingerprint


def test_a_remainder_is_told_from_the_next_result():
    program = sp.parse("""program @p(%x: f32[n, m],) {
        %a = neg(%x) where 0 == n%2, 0 == n %m
        %b = neg(%a) where n%3 == m
        %3 = neg(%b) where n >= m
        %c, %d = qr(%3)
        return %c, %d, }""")
    n, m = sp.dim("n"), sp.dim("m")
    expected = [(n % 2, "==", 0), (n % m, "==", 0), (n % 3, "==", m), (n, ">=", m), (m, ">=", 1)]
    assert set(program.guards) == {sp.Guard(*guard) for guard in expected}


@pytest.mark.parametrize("text", ["2 - 3 - 4", "-7 // 2 * 3", "2 + 3 * -(4 % -3)", "min(4, 2, 3)"])
def test_extents_have_pythons_meaning(text):
    source = f'program @p(%x: f32[]) {{ %y = "test.tag.v1"(%x) {{value = {text}}} return }}'
    assert sp.parse(source, extensions=EXTENSIONS).operations[0].op.value == eval(text)


def test_operations_are_located_in_the_text():
    program = sp.parse("program @p(%x: f32[]) {\n %y = neg(%x)\n return %y }", filename="p.txt")
    assert program.operations[0].location == sp.Location("p.txt", 2, 7)
    assert sp.evaluate(program, 2.0) == -2


def test_printer_options():
    program = sp.parse("program @p(%x: f32[1]) { %y = reshape(%x) {shape = ()} return %y }")
    assert "\n    %1 = reshape(%x) {shape = ()} : f32[]\n" in program.to_text(indent=4)
    assert "reshape(%x)\n" in program.to_text(types=False, attributes=False)
    assert 'f32[] loc("<text>", 1, 31)\n' in program.to_text(locations=True)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("(" * 10**6, FileError.LimitExceeded),
        ("9" * 10**5, FileError.LimitExceeded),
        ("(" * 200 + ")," * 199 + ")", ArgumentError.WrongType),
        ("*".join(["99"] * 10**5), DimensionError.TooComplex),
        ("*".join(f"(a{i} + 1)" for i in range(99)), DimensionError.TooComplex),
        ("n" + " // m" * 99, DimensionError.TooComplex),
    ],
    ids=range(6),
)
def test_limits(value, error):
    with pytest.raises(error):
        sp.parse(f"program @p() {{ %c = constant() {{value = {value}}} return }}")


def test_limits_on_bodies_and_length(monkeypatch):
    with pytest.raises(FileError.LimitExceeded, match="bodies"):
        sp.parse("program @p() {" + "cond() body() {" * 65 + "return }" * 66)
    monkeypatch.setattr(text_format, "MAX_LENGTH", 10)
    with pytest.raises(FileError.LimitExceeded, match="length"):
        sp.parse(TEXT)


@pytest.mark.parametrize("text", ["", "# nothing\n", "\0", b"program", Path("p.txt")])
def test_what_is_not_a_program(text):
    with pytest.raises(FileError.Syntax if isinstance(text, str) else ArgumentError.WrongType):
        sp.parse(text)


SAMPLES = [TOKEN.findall(text) for text in (TEXT, str(tagged(tuple(ATTRIBUTES[:38]))))]
WORDS = st.sampled_from(sorted({word for sample in SAMPLES for word in sample})) | st.text()


@settings(max_examples=settings().max_examples * 6)
@given(
    st.sampled_from(SAMPLES), st.integers(0, 999), st.integers(0, 2), st.lists(WORDS, max_size=2)
)
def test_fuzzed_text_is_a_program_or_a_typed_error(sample, start, length, words):
    start %= len(sample)
    text = " ".join([*sample[:start], *words, *sample[start + length :]])
    try:
        program = sp.parse(text, extensions=EXTENSIONS)
    except SemprogError as error:
        assert error.message
    else:
        assert sp.parse(str(program), extensions=EXTENSIONS).fingerprint == program.fingerprint


def test_the_specification_has_the_grammar():
    assert GRAMMAR in (ROOT / "spec/text.md").read_text()
