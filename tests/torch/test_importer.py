"""What `sp.from_torch` makes of a module: its interface, sizes, control flow and structure."""

import inspect
import pickle
import runpy
import subprocess
import sys
import tracemalloc
from collections import namedtuple

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from torch import nn
from torch.export import Dim

import semprog as sp
import semprog.numpy as snp
from semprog.cli import main
from semprog.errors import (
    ArgumentError,
    ExecutionError,
    FileError,
    FrontendError,
    ProgramBindingError,
)
from semprog.frontends.torch.table import TRANSLATIONS
from tests.torch.support import Function, arrays, assert_agrees, assert_close

Pair = namedtuple("Pair", "low high")


def imported(function, *args, shapes=None, calls=False, **attributes):
    module = Function(function, **attributes)
    return sp.from_torch(module, args, dynamic_shapes=shapes and [shapes], calls=calls), module


def of_rows(function, rows=Dim.AUTO, example=6):
    return imported(function, torch.randn(example, 4), shapes=({0: rows},))


def assert_refuses(program, *args):
    with pytest.raises(ProgramBindingError):
        sp.evaluate(program, *arrays(args))


class Nested(nn.Module):
    def forward(self, x, pair, scale=1, *, extra=None, mode="sum"):
        total = x * scale + pair["b"][0] - pair["a"] + extra
        return {"total": total, "range": Pair(x.min(), x.max()), "none": None, "rows": x.shape[0]}


def test_a_program_is_called_like_the_module(tmp_path):
    x, pair = torch.randn(3), {"b": [torch.randn(3)], "a": torch.randn(3)}
    program = sp.from_torch(Nested(), (x, pair, 2), {"mode": "sum", "extra": x})
    assert [x.name for x in program.inputs] == ["x", "pair.b.0", "pair.a", "extra"]
    assert_agrees(program, Nested(), -x, pair, 2, extra=x + 1, mode="sum")
    result = sp.evaluate(program, *arrays((x, pair)), extra=x.numpy())
    assert result["none"] is None and result["range"].high == x.max()
    with pytest.raises(ProgramBindingError.NestMismatch):
        sp.evaluate(program, *arrays((x, pair)), 3, extra=x.numpy())
    sp.save(program, tmp_path / "nested.semprog")
    assert_close(sp.evaluate(sp.load(tmp_path / "nested.semprog"), *arrays((x, pair, x))), result)


def test_keywords_keep_the_places_that_the_module_gives_them():
    class Difference(nn.Module):
        def forward(self, x, y):
            return x - y

    program = sp.from_torch(Difference(), (), {"y": torch.ones(1), "x": torch.ones(1)})
    assert sp.evaluate(program, [5], [2]) == [3]


def test_one_tensor_as_the_example_of_two_arguments(tmp_path):
    x, module = torch.ones(2), Function(torch.sub)
    assert_agrees(sp.from_torch(module, (x, x)), module, x, x * 3)
    torch.export.save(torch.export.export(module, (x, x)), tmp_path / "confused.pt2")
    with pytest.raises(FrontendError.Untranslatable, match="clones"):
        sp.from_torch(tmp_path / "confused.pt2")


def test_tied_weights_are_one_binding_and_buffers_are_no_weights():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4)).eval()
    model[2].weight = model[0].weight
    program = sp.from_torch(model, (torch.randn(3, 4),))
    assert list(program.weights) == [name for name, _ in model.named_parameters()]
    assert set(program.bindings) - set(program.weights) == set(dict(model.named_buffers()))
    assert_agrees(program, model, torch.randn(3, 4))


def test_weights_are_copied_once():
    model, x = nn.Linear(2048, 2048), torch.ones(2048)
    sp.from_torch(nn.Linear(2, 2), (x[:2],))  # PyTorch imports much on its first export.
    tracemalloc.start()
    program = sp.from_torch(model, (x,))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.weight.nbytes <= peak < 1.5 * model.weight.nbytes
    nn.init.zeros_(model.weight)
    assert program.bindings["weight"].any()


def test_changed_buffers_are_given_back():
    model, x = nn.BatchNorm2d(3), torch.randn(4, 3, 2, 2)
    fn, state = sp.lower(sp.from_torch(model, (x,))), {}
    for step in range(2):
        y, state = fn(x.numpy() + step, **state)
        assert_close(y, model(x + step))
    assert_close(state, {name: model.get_buffer(name) for name in state})
    assert len(state) == 3


def test_a_write_to_an_argument_is_refused():
    with pytest.raises(FrontendError.Untranslatable, match="only a buffer"):
        imported(lambda x: x.add_(1), torch.ones(2))


def test_bf16():
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8)).bfloat16()
    program = sp.from_torch(model, (x := torch.randn(3, 8).bfloat16(),))
    assert program.input("0.weight").dtype == sp.bf16
    assert_agrees(program, model, x, tolerance=3e-2)


def test_a_dimension_keeps_its_name_and_range():
    program, module = of_rows(lambda x: x[1:] * x.shape[0] ** -0.5, Dim("rows", min=4, max=9))
    assert program.inputs[0].shape == (sp.dim("rows", max=9), 4)
    for rows in (4, 9):
        assert_agrees(program, module, torch.randn(rows, 4))
    for rows in (3, 10):
        assert_refuses(program, torch.ones(rows, 4))


def test_a_derived_dimension():
    program, module = of_rows(lambda x: x.reshape(-1, 2, 4).sum(1), 2 * Dim("half", max=8))
    assert_agrees(program, module, torch.randn(10, 4))
    for rows in (7, 18):
        assert_refuses(program, torch.ones(rows, 4))


def by_size(x):
    rows = x.shape[0]
    return x + 1 if rows % 2 == 0 and rows != 8 and (rows < 11 or rows > 13) else x


def test_what_tracing_assumed_is_guarded(tmp_path):
    module = Function(by_size)
    shapes = [({0: Dim.AUTO},)]
    exported = torch.export.export(module, (torch.ones(6),), dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "model.pt2")
    for model in (exported, tmp_path / "model.pt2"):
        program = sp.from_torch(model)
        assert_agrees(program, module, torch.randn(10))
        for rows in (5, 8, 12):
            assert_refuses(program, torch.ones(rows))


SIZED = {
    "adaptive pool": lambda x: F.adaptive_avg_pool1d(x.T, 3),
    "arange": lambda x: torch.arange(1, x.shape[0], 2) * 1.5,
    "ceil mode": lambda x: F.avg_pool2d(x[None], 2, ceil_mode=True),
    "diagonal": lambda x: (x @ x.T).tril(-1).diagonal(-1),
    "from the end": lambda x: (x[-3:], x[:-2:2], x[-1], x.flip(0).roll(2, 0)),
    "pad": lambda x: F.pad(x.T, (2, 1), "reflect"),
    "resize": lambda x: F.interpolate(x.T[None], scale_factor=1.5, mode="linear"),
    "statistics": lambda x: (x.var(0), x.cumsum(0), x.sort(0)[1], x.topk(2, 0)[0]),
    "write": lambda x: x.slice_scatter(x[:2] * 2, 0, -2),
}


@pytest.mark.parametrize("function", SIZED.values(), ids=SIZED)
def test_symbolic_sizes(function):
    program, module = of_rows(function, example=8)
    for rows in (7, 12):
        assert_agrees(program, module, torch.randn(rows, 4))


def bounded(x, k):
    count = k.item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    return x[:count], torch.arange(count) * 2


def paired(x, k):
    positive, large = x[x > 0], x[x.flip(0) > 0]
    torch._check(positive.shape[0] == large.shape[0])
    return positive * large


DEPENDENT = {
    "bounded": bounded,
    "mask": lambda x, k: (x[x > 0].mean(), x[x[:, 0] > 0].softmax(0), (x > 0).nonzero()),
    "numbers": lambda x, k: (x * k.item() + x.sum().item() / 2, x[k.item()]),
    "paired": paired,
    "slice": lambda x, k: (x[: k.item()], x[-k.item() :: 2]),
    "unique": lambda x, k: x.round().unique(return_counts=True),
    "write": lambda x, k: x.index_put((x > 0,), x[x > 0].sqrt()),
}


@pytest.mark.parametrize("function", DEPENDENT.values(), ids=DEPENDENT)
def test_sizes_that_depend_on_data(function):
    shapes = ({0: Dim.AUTO}, None)
    program, module = imported(function, torch.randn(6, 4), torch.tensor(2), shapes=shapes)
    for k in (0, 5):
        assert_agrees(program, module, torch.randn(7, 4), torch.tensor(k))


def test_a_size_beyond_its_bound_is_not_clamped():
    program, _ = imported(bounded, torch.ones(3), torch.tensor(2))
    with pytest.raises(ExecutionError, match="from 0 to 3, but it is 4"):
        sp.lower(program)([1, 2, 3], 4)


def test_a_size_without_a_bound_is_refused():
    with pytest.raises(FrontendError.Untranslatable, match="torch._check"):
        imported(lambda k: torch.zeros(k.item()), torch.tensor(2))


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(4, 4)

    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin() * x.shape[0], self.inner, (x,))
        return torch.while_loop(
            lambda i, y: y.abs().sum() < 99, lambda i, y: (i + 1, y * 2), (0, y)
        )


def test_control_flow():
    model = Looping().requires_grad_(False)  # PyTorch cannot differentiate a loop that counts.
    program = sp.from_torch(model, (torch.ones(3, 4),), dynamic_shapes=[{0: Dim("n")}])
    for x in (torch.rand(5, 4), -torch.rand(2, 4)):
        assert_agrees(program, model, x)


@pytest.mark.parametrize("writes", [False, True])
def test_what_is_detached_has_no_gradient(writes):
    def function(x):
        with torch.no_grad():
            frozen = x * 3
        y = frozen * x + x.detach() * x + x.relu() + x.clamp(min=1)
        return (y.add_(1) if writes else y).sum()

    x = torch.tensor([0.0, 1.0, 2.0], requires_grad=True)
    exported = torch.export.export(Function(function), (x,))
    before = str(exported)
    gradient = jax.grad(sp.lower(sp.from_torch(exported)))(arrays(x))
    assert_close(gradient, torch.autograd.grad(function(x), x))
    assert str(exported) == before


ATTENTION = {
    "boolean": lambda q, k, mask: F.scaled_dot_product_attention(q, q, q, mask),
    "additive": lambda q, k, mask: F.scaled_dot_product_attention(q, q, -q, mask.float().log()),
    "grouped": lambda q, k, _: F.scaled_dot_product_attention(
        q, k, k, None, 0, True, enable_gqa=True
    ),
    "unbatched": lambda q, k, m: F.scaled_dot_product_attention(
        q[0, 0], q[0, 1], q[1, 0], m, scale=2
    ),
    "broadcast": lambda q, k, _: F.scaled_dot_product_attention(q[None], k[0, :1], k[1, :1, :, :2]),
}


@pytest.mark.parametrize("function", ATTENTION.values(), ids=ATTENTION)
def test_attention(function):
    args = torch.randn(2, 4, 3, 8), torch.randn(2, 2, 5, 8), torch.ones(3, 3).tril(-1).bool()
    assert_agrees(*imported(function, *args), *args)


def test_embeddings_and_recurrent_layers():
    index, offsets = torch.tensor([1, 0, 2, 4, 0]), torch.tensor([0, 2, 2])
    for mode in ("sum", "mean", "max"):
        bag = nn.EmbeddingBag(5, 3, mode=mode, padding_idx=4)
        assert_agrees(sp.from_torch(bag, (index, offsets)), bag, index, offsets)
    for layer in (nn.LSTM(3, 4, bidirectional=True), nn.GRU(3, 4)):
        assert_agrees(sp.from_torch(layer, (x := torch.randn(3, 2, 3),)), layer, x)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(4), nn.Linear(4, 4)

    def forward(self, x):
        return x + F.gelu(self.linear(self.norm(x))).softmax(-1)


def blocks():
    return nn.Sequential(nn.Sequential(Block(), Block()))


def test_scopes_and_lines():
    program = sp.from_torch(blocks(), (torch.ones(3, 4),))
    assert not any(x.op.bodies for x in program.operations)
    products = [x for x in program.operations if isinstance(x.op, sp.ops.DotGeneral)]
    assert [x.scope for x in products] == ["0/0/linear", "0/1/linear"]
    line = inspect.getsourcelines(Block.forward)[1] + 1
    assert {x.location for x in products} == {sp.Location(__file__, line)}


def test_calls():
    model, shapes = blocks(), [{0: Dim("n")}]
    program = sp.from_torch(model, (torch.ones(3, 4),), dynamic_shapes=shapes, calls=True)
    (outer,) = program.operations
    first, second = outer.op.bodies[0].operations
    assert (first.scope, second.scope) == ("0/Block_0", "1/Block_0")
    assert first.op.bodies[0] is second.op.bodies[0]
    calls = [x.op for x in first.op.bodies[0].operations if x.op.bodies]
    assert [op.label for op in calls] == ["LayerNorm", "Linear", "gelu", "softmax"]
    assert dict(calls[2].options) == {"approximate": False}
    assert_agrees(program, model, torch.randn(5, 4))


def test_a_submodule_that_finds_a_size_stays_flat():
    model = nn.Sequential(Function(lambda x: x[x > 0]), nn.Softmax(0))
    assert_agrees(sp.from_torch(model, (torch.ones(5),), calls=True), model, torch.randn(5))


@torch.library.custom_op("semprog_tests::scale", mutates_args=())
def scale(x: torch.Tensor, by: float = 2.0) -> torch.Tensor:
    return x * by


scale.register_fake(lambda x, by=2.0: torch.empty_like(x))


@pytest.fixture
def own_table():
    import semprog.frontends.torch.families  # noqa: F401

    saved = dict(TRANSLATIONS)
    yield
    TRANSLATIONS.clear()
    TRANSLATIONS.update(saved)


def test_unknown_ops_are_listed_together():
    with pytest.raises(FrontendError.Untranslatable) as caught:
        imported(lambda x: scale(torch.special.airy_ai(x)) + torch.rand(2), torch.ones(2))
    names = "aten.rand.default, aten.special_airy_ai.default, semprog_tests.scale.default"
    assert caught.value.construct == names


@pytest.mark.parametrize("op", [scale, torch.ops.semprog_tests.scale, "semprog_tests::scale"])
def test_a_registered_op(op, own_table):
    sp.register_torch_op(op, lambda node, x, by: x * by)
    assert_agrees(*imported(lambda x: scale(x) + scale(x, 5.0), torch.ones(2)), torch.randn(2))


def test_a_registered_op_is_not_decomposed(own_table):
    sp.register_torch_op(torch.ops.aten.hardswish.default, lambda node, x: snp.tanh(x))
    program, _ = imported(lambda x: F.hardswish(x).add_(0), torch.ones(2))
    assert_close(sp.evaluate(program, [1, 2]), np.tanh(np.float32([1, 2])))


@pytest.mark.parametrize("wrong", [lambda x: x[1:], lambda x: x > 0, lambda x: [x, x], lambda x: 1])
def test_a_translation_is_held_to_its_types(wrong, own_table):
    sp.register_torch_op(scale, lambda node, x, by: wrong(x))
    with pytest.raises(FrontendError.WrongTranslation):
        imported(scale, torch.ones(2))


def test_a_translation_takes_every_argument(own_table):
    sp.register_torch_op(scale, lambda node, x: x)
    with pytest.raises(ArgumentError.Signature, match="translation of semprog_tests.scale"):
        imported(scale, torch.ones(2))


def test_bad_arguments(tmp_path):
    (tmp_path / "junk.pt2").write_text("junk")
    exported = torch.export.export(nn.ReLU(), (torch.ones(1),))
    for error, *args in [
        (ArgumentError.WrongType, len),
        (ArgumentError.WrongType, nn.ReLU(), torch.ones(1)),
        (ArgumentError.Signature, exported, (torch.ones(1),)),
        (FileError.NotFound, tmp_path / "absent.pt2"),
        (FrontendError.ExportFailed, tmp_path / "junk.pt2"),
        (FrontendError.ExportFailed, nn.Linear(2, 2), (torch.ones(3),)),
        (FrontendError.Untranslatable, nn.Dropout(), (torch.ones(3),)),
        (FrontendError.Untranslatable, nn.Linear(2, 2).to("meta"), (torch.ones(2).to("meta"),)),
    ]:
        with pytest.raises(error):
            sp.from_torch(*args)
    with pytest.raises(ArgumentError.WrongType):
        sp.register_torch_op(torch.relu, len)


WITHOUT_TORCH = """
import pickle, sys
sys.modules["torch"] = None
import semprog as sp
for program in (sp.load("model.semprog"), pickle.load(open("model.pickle", "rb"))):
    print(sp.lower(program)([1, 2]).round(4).tolist())
"""


def test_the_command_and_a_process_without_torch(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    model, x = nn.Linear(2, 2), torch.tensor([1.0, 2.0])
    torch.export.save(torch.export.export(model, (x,)), "model.pt2")
    assert CliRunner().invoke(main, ["import", "model.pt2", "-o", "model.semprog"]).exit_code == 0
    assert CliRunner().invoke(main, ["import", "model.pt2", "--bound", "n=2"]).exit_code == 2
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(sp.from_torch("model.pt2")))
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH], text=True)
    results = [np.float32(eval(line)) for line in printed.splitlines()]
    assert_close(results, [model(x)] * 2, 1e-3)


def test_the_manuals_example(own_table, request):
    names = runpy.run_path(f"{request.config.rootpath}/docs/examples/torch_quickstart.py")
    assert names["gradients"]["2.bias"].tolist() == [3, 3]
