import io
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import yaml
from click.testing import CliRunner

import semprog as sp
from semprog import debug
from semprog.cli import main
from tests.debug.support import counted
from tests.support import ROOT

TEXT = """\
program @scale(%x: f32[n], %w: f32[n]) {
  %unused = exp(%x)
  %y = mul(%x, %w)
  return %y
}
"""
X, W = np.array([1, 2], np.float32), np.array([3, 4], np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.txt").write_text(TEXT)
    sp.save(sp.parse(TEXT).with_bindings({"w": W}), "p.semprog")
    np.save("x.npy", X)
    np.save("lr=3.npy", W)
    np.savez("both.npz", x=X, w=W)
    safetensors.numpy.save_file({"w": W}, "w.safetensors")


def semprog(line, stdin=None, status=0):
    result = CliRunner().invoke(main, line.split(), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_show_takes_text_and_binary_from_files_and_pipes():
    plain, bound = f"{sp.parse(TEXT)}\n", f"{sp.load('p.semprog')}\n"
    windows = TEXT.replace("\n", "\r\n").encode("utf-8-sig")
    assert semprog("show p.txt").stdout == semprog("show -", windows).stdout == plain
    assert semprog("show p.semprog").stdout == bound
    assert semprog("show -", Path("p.semprog").read_bytes()).stdout == bound
    shown = semprog("show p.txt --no-types --locations --indent 1").stdout
    assert '\n %2 = exp(%x) loc("p.txt", 2' in shown


def test_check_reports_every_file():
    Path("bad.txt").write_text(TEXT.replace("mul(%x, %w)", "mul(%x)"))
    assert semprog("check p.txt p.semprog").stdout.count(": ok") == 2
    result = semprog("check bad.txt p.txt gone", status=1)
    assert result.stdout.startswith("p.txt: ok")
    assert all(text in result.stderr for text in ("bad.txt:3:", "%y = mul(%x)", "^", "'gone'"))


def test_opt_runs_the_passes_that_are_asked_for():
    assert "exp" not in semprog("opt p.txt --check").stdout
    program = sp.parse(semprog("opt - -p cse -p simplify --size n=2", TEXT).stdout)
    assert (len(program.operations), program.outputs[0].shape) == (2, (2,))


def test_opt_keeps_bindings_or_warns():
    assert semprog("opt p.semprog -o out.semprog").stderr == ""
    assert sp.evaluate(sp.load("out.semprog"), X).tolist() == [3, 8]
    assert "bound arrays" in semprog("opt p.semprog -o out.txt").stderr
    assert Path("out.txt").read_text() == semprog("opt p.semprog").stdout


def test_only_the_suffix_picks_the_form_of_the_output():
    semprog("opt - -o bare.semprog", TEXT)
    semprog("opt - -o again.semprog", Path("bare.semprog").read_bytes())
    semprog("opt bare.semprog -o again.txt")
    assert (
        sp.load("again.semprog").fingerprint == sp.parse(Path("again.txt").read_text()).fingerprint
    )


def test_opt_keeps_nests_and_the_debugging_ops(capsys):
    def model(params):
        debug.print("seen", debug.check_finite(params["w"] * 2, "double"))
        return {"same": params["w"]}

    sp.save(sp.trace(model, {"w": sp.f32[()]}), "probed.semprog")
    semprog("opt probed.semprog -o probed.semprog")
    output = semprog("run probed.semprog params.w=2").stdout
    assert output.startswith("seen: f32[]") and output.endswith("same: f32[]\n2.0\n")
    assert "double: 1 NaN" in semprog("run probed.semprog params.w=NaN", status=1).stderr


@pytest.mark.parametrize(
    "line",
    [
        "opt p.txt --remarks ./p.txt",
        "opt p.txt --remarks p.semprog",
        "opt p.txt -o out.txt --remarks out.txt",
        "run p.txt --remarks x.npy lr=3.npy",
        "profile p.txt --remarks both.npz",
        "opt p.txt --remarks -",
        "run p.txt both.npz --remarks -",
        "profile p.txt both.npz --remarks -",
    ],
)
def test_remarks_never_replace_or_mix_with_a_program_or_arrays(line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "name another file" in semprog(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_remarks_point_into_the_program():
    semprog("opt p.txt -p dce --remarks r.yaml")
    found = list(yaml.load_all(Path("r.yaml").read_text(), yaml.BaseLoader))
    assert {remark["Name"] for remark in found} == {"Removed", "Summary"}
    assert {remark["DebugLoc"]["File"] for remark in found} == {"p.txt"}
    printed = semprog("opt p.txt -p dce -o out.txt --remarks -").stdout
    assert len(list(yaml.load_all(printed, yaml.BaseLoader))) == len(found)
    semprog(f"opt p.txt --remarks {os.devnull}")


@pytest.mark.parametrize(
    "arguments",
    [
        "p.txt x.npy lr=3.npy",
        "p.txt w=lr=3.npy x=x.npy --backend reference",
        "p.txt both.npz",
        "p.txt x=[1,2] lr=3.npy -o -",
        "p.txt x=both.npz w=[3,4]",
        "p.txt w.safetensors x=-",
        "p.semprog [1,2]",
        "p.semprog x=w.safetensors w=x.npy",
    ],
)
def test_ways_to_give_arrays(arguments):
    result = semprog(f"run {arguments}", Path("x.npy").read_bytes())
    assert result.stdout == "output: f32[2]\n[3. 8.]\n"


def test_bools_and_nests_are_given_by_leaf():
    types = {"on": sp.bool_[()], "w": sp.f32[()]}
    sp.save(sp.trace(lambda p: sp.numpy.where(p["on"], p["w"], 0), types), "nest.semprog")
    assert semprog("run nest.semprog p.on=true 2 --backend reference").stdout.endswith("2.0\n")


def test_find_nonfinite_names_the_line_and_the_iteration():
    def model(x):
        return sp.fori_loop(0, 9, lambda i, y: sp.numpy.sqrt(y - 1) ** 2, x)

    sp.save(sp.trace(model, sp.f32[()]), "loop.semprog")
    assert semprog("find-nonfinite loop.semprog x=10").stdout == "the outputs are finite\n"
    place = f"{__file__}:{model.__code__.co_firstlineno + 1}"
    found = semprog("find-nonfinite loop.semprog 6.5", status=1).stdout
    assert found.startswith(f"sqrt made a NaN at {place}, in iteration 6\n  operand 0: f32[]")
    assert "'x' is not finite" in semprog("find-nonfinite loop.semprog NaN", status=1).stdout


def test_ways_to_save_outputs():
    semprog("run p.semprog x.npy -o y.npy")
    assert np.load("y.npy").tolist() == [3, 8]
    sp.save(sp.trace(lambda x: {"file": x.T, "b": (-x,)}, sp.f64[2, 2]), "nest.semprog")
    for name, load in (("y.npz", np.load), ("y.safetensors", safetensors.numpy.load_file)):
        semprog(f"run nest.semprog [[1,2],[3,4]] --backend reference -o {name}")
        saved = {key: array.tolist() for key, array in load(name).items()}
        assert saved == {"file": [[1, 3], [2, 4]], "b.0": [[-1, -2], [-3, -4]]}
    assert ".npz" in semprog("run nest.semprog -o y.npy", status=1).stderr


def test_bfloat16_travels_in_safetensors():
    Path("half.txt").write_text(TEXT.replace("f32", "bf16"))
    safetensors.numpy.save_file({"x": X.astype(ml_dtypes.bfloat16)}, "h.safetensors")
    semprog("run half.txt h.safetensors w=[3,4] -o y.safetensors")
    assert semprog("run half.txt x=y.safetensors w=[1,1]").stdout == "output: bf16[2]\n[3 8]\n"
    assert ".safetensors" in semprog("run half.txt -o y.npy", status=1).stderr


def test_an_extension_is_imported_only_on_request():
    Path("count.txt").write_text(str(counted(lambda x: x, sp.f32[()])[0]))
    assert "--extension" in semprog("check count.txt", status=1).stderr
    assert semprog("run count.txt 2 -e tests.debug.support:Count").stdout.endswith("2.0\n")


def test_profile_and_draw():
    table = semprog("profile p.txt both.npz --by line --leaf").stdout
    assert all(text in table for text in ("unfused", "compiled total", "p.txt:2", "p.txt:3"))
    semprog("draw p.txt -o p.dot")
    assert Path("p.dot").read_text() == semprog("draw p.txt").stdout
    assert "mul(%x, %w)" in Path("p.dot").read_text()


def pickled():
    np.save(file := io.BytesIO(), np.array([{}]))
    return file.getvalue()


@pytest.mark.parametrize(
    ("line", "stdin", "status", "message"),
    [
        ("show gone", None, 1, "no file 'gone'"),
        ("show .", None, 1, "cannot read '.'"),
        ("show x.npy", None, 1, "not a program file"),
        ("show -", "", 1, "<stdin>:1:1"),
        ("show -", b"\x89SEMPROG\1", 1, "'<stdin>' is cut short"),
        ("show -", b"\x89SEM", 1, "'<stdin>' is cut short"),
        ("show p.txt -e gone:Op", None, 2, "gone"),
        ("show p.txt -e os:sep", None, 1, "extension op"),
        ("opt p.txt -p fuse", None, 2, "fold_constants"),
        ("opt p.txt --size n", None, 2, "n=4"),
        ("opt p.txt --size n=-1", None, 2, "n=4"),
        ("opt p.txt --size n=2 --size n=3", None, 2, "'n' is given twice"),
        ("opt p.txt -o out", None, 2, ".semprog, .txt"),
        ("import m.onnx -o m.onnx", None, 2, ".semprog, .txt"),
        ("opt p.txt --size m=2", None, 1, "'m'"),
        ("opt p.txt -o gone/out.txt", None, 1, "cannot write"),
        ("opt p.txt --remarks gone/r.yaml", None, 1, "cannot write"),
        ("run p.txt x.npy", None, 1, "['w']"),
        ("run p.semprog y=x.npy", None, 1, "'y' is not an input"),
        ("run p.semprog y=both.npz", None, 1, "only ['x', 'w']"),
        ("run p.txt both.npz x=x.npy", None, 1, "twice"),
        ("run p.semprog x=[1,2,3]", None, 1, "extent"),
        ("run p.semprog x=[1,", None, 1, "JSON"),
        ("run p.semprog x=True", None, 1, "such as 2.5, true"),
        ('run p.semprog {"x":[1,2]}', None, 1, "neither a file nor numbers"),
        ("run p.semprog x=null", None, 1, "neither a file nor numbers"),
        ("run p.txt both.npz x.npy", None, 1, "without a name (1) than inputs left (0)"),
        ("run p.semprog x=gone.npy", None, 1, "no file 'gone.npy'"),
        ("run p.semprog p.txt", None, 1, ".npy or .npz"),
        ("run p.semprog -", pickled(), 1, "'<stdin>' is not"),
        ("run p.semprog x.npy -o y.csv", None, 2, ".npz"),
        ("draw p.txt -o p.doc", None, 2, ".svg"),
    ],
)
def test_a_mistake_gives_a_short_message(line, stdin, status, message):
    before = sorted(os.listdir())
    result = semprog(line, stdin, status)
    assert message in result.stderr
    assert "site-packages" not in result.stderr
    assert (result.stdout, sorted(os.listdir())) == ("", before)


def python(*args, **options):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm"}
    return subprocess.Popen([sys.executable, *args], env=environment, **options)


def test_commands_that_do_not_compile_do_not_import_jax():
    sp.save(sp.trace(debug.check_finite, sp.f32[2]), "probed.semprog")
    script = """
import contextlib, sys
from semprog.cli import main
for line in (
    "show p.txt", "opt p.semprog", "find-nonfinite p.txt both.npz", "check p.txt probed.semprog"
):
    with contextlib.suppress(SystemExit):
        main(line.split())
sys.exit("jax" in sys.modules)
"""
    with python("-c", script, stdout=subprocess.PIPE) as process:
        assert b"probed.semprog: ok" in process.communicate()[0]
    assert process.returncode == 0


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with python("-m", "semprog", "show", "p.txt", stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert process.communicate()[1] == b""


def test_progress_shows_on_a_terminal_and_stays_out_of_the_output():
    ours, theirs = pytest.importorskip("pty").openpty()
    with python("-m", "semprog", "opt", "p.txt", stdout=subprocess.PIPE, stderr=theirs) as process:
        assert len(sp.parse(process.communicate()[0].decode()).operations) == 1
    assert b"Reading p.txt" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(("name", "file"), [("a\0b", "y.npz"), ("__metadata__", "y.safetensors")])
def test_run_refuses_a_name_that_the_file_would_not_give_back(name, file):
    sp.save(sp.trace(lambda x: {name: x}, sp.f32[2]), "named.semprog")
    assert "cannot hold that name" in semprog(f"run named.semprog x.npy -o {file}", status=1).stderr
    assert not Path(file).exists()


def test_only_importing_a_model_needs_the_onnx_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in semprog("import m.onnx", status=1).stderr
    code = "import sys; sys.modules['onnx'] = None; from semprog import from_onnx"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
