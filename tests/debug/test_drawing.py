import shutil
from xml.etree import ElementTree

import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import debug
from semprog.errors import ArgumentError, FileError
from semprog.ir import html

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
NAMES = ["<b>x</b>", 'a"];b', "a\\N\\l\\", 'q\\"', "&amp; &#60;", "{a|b}:c", "größe 重"]


def named(name):
    b = sp.Builder(name)
    with b.located(sp.Location(name, 1)):
        return b.freeze({name: -b.input(name, sp.f32[2])})


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


@needs_dot
@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_a_drawing(name):
    shown = texts(debug.draw(named(name)).svg)
    assert {name, f"%{name}", f"%1 = neg(%{name})", f"output.{name} = %1"} <= set(shown)


@needs_dot
def test_control_characters_are_spelled_out():
    assert "a\\n\\x00\\ud800" in texts(debug.draw(named("a\n\0\ud800")).svg)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_a_notebook(name):
    program = named(name)
    page = ElementTree.fromstring(program._repr_html_().replace(" open>", ">", 1))
    assert "".join(page.find("pre").itertext()) == str(program)
    assert {element.tag for element in page.iter()} == {"details", "summary", "code", "pre", "span"}


def test_a_notebook_gets_the_start_of_a_long_program(monkeypatch):
    monkeypatch.setattr(html, "MAX_LINES", 1)
    assert "3 more lines" in named("x")._repr_html_()


@needs_dot
def test_bodies_literals_and_effects():
    def step(i, x):
        return debug.check_finite(debug.check_finite(snp.tanh(x * 0.5), "a"), "b")

    drawing = debug.draw(sp.trace(lambda x: sp.fori_loop(0, 3, step, x), sp.f32[2]))
    shown = "\n".join(texts(drawing._repr_svg_()))
    assert all(text in shown for text in ("body 0", "tanh(", ", 0.5)", 'context = "a"'))
    assert "broadcast_in_dim" not in shown
    assert drawing.dot.count("dashed") == 1


@needs_dot
@pytest.mark.parametrize(("file", "start"), [("a.dot", b"digraph"), ("a.PNG", b"\x89PNG")])
def test_the_name_of_the_file_picks_the_format(file, start, tmp_path):
    debug.draw(named("x")).save(tmp_path / file)
    assert (tmp_path / file).read_bytes().startswith(start)


def test_mistakes_are_typed_and_write_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for file, error in [
        ("a.svg", FileError.NotSavable),
        ("a.doc", ArgumentError.InvalidValue),
        ("missing/a.dot", FileError.Unwritable),
        ("a.dot/", FileError.Unwritable),
    ]:
        with pytest.raises(error):
            debug.draw(named("x")).save(f"{tmp_path}/{file}")
    with pytest.raises(ArgumentError.WrongType):
        debug.draw(sp.Builder())
    assert not list(tmp_path.iterdir())
