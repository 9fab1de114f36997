import runpy

import flax.linen as nn

import semprog as sp
from semprog import ops
from tests.frontends.models import filled
from tests.frontends.round_trip_support import all_operations, numbers
from tests.support import ROOT, assert_close, on_cpu

EXAMPLE = runpy.run_path(str(ROOT / "docs/examples/flax_rewrite.py"))


def test_the_rewritten_model_is_the_model_with_silu(monkeypatch):
    x = numbers(5, 1)
    params = filled(EXAMPLE["Model"](), x)
    program = EXAMPLE["build"](params)
    (scan,) = (o.op for o in program.operations if isinstance(o.op, ops.Scan))
    assert "tanh" in {o.op.name for o in all_operations(scan.bodies[0])}
    monkeypatch.setattr(nn, "relu", nn.silu)
    assert_close(sp.evaluate(program, params, x), on_cpu(EXAMPLE["Model"]().apply, params, x))


def test_the_loss_falls(capsys):
    EXAMPLE["main"]()
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert float(words[5]) < float(words[1]) / 50
