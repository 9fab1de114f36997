"""Programs and extension ops that the tests of every format share."""

import enum
import struct
from dataclasses import dataclass, field

import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog.types.dtypes import BY_NAME
from tests.support import build, build_op

CONSOLE = sp.Resource("test.console.v1", "main")


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Style(enum.IntFlag):
    BOLD = 1
    THIN = 2


@dataclass(frozen=True)
class Tag(sp.ExtensionOp):
    family = "test.tag.v1"
    arity, result_count = 1, 1
    value: object = None

    def effects(self):
        return []

    def aliases(self):
        return [sp.Alias.view_of(0, 0)]

    def infer(self, x):
        return [x]

    def evaluate(self, x):
        return [x]


@dataclass(frozen=True)
class Log(Tag):
    family = "test.log.v1"
    sink: list = field(compare=False, kw_only=True)

    def effects(self):
        return [sp.Effect.write(CONSOLE)]

    def evaluate(self, x):
        self.sink.append(self.value)
        return [x]


@dataclass(frozen=True)
class Spread(Tag):
    """Has the declarations that `Tag` and `Log` lack."""

    family = "test.spread.v1"
    result_count = 3

    def effects(self):
        return [sp.Effect.read(CONSOLE)]

    def aliases(self):
        return [sp.Alias.fresh(0), sp.Alias.must_alias(1, 0), sp.Alias.external(2, CONSOLE)]

    def infer(self, x):
        return [x] * 3

    def evaluate(self, x):
        return [x + 1, x, -x]


EXTENSIONS = [Tag, Spread, Log(sink=[]), Color, Style]
N, M = sp.dim("n", max=9), sp.dim("m")


def noise(dtype, shape=(2, 8)):
    """An array of arbitrary bits, NaN payloads among them."""
    bits = np.random.default_rng(0).bytes(int(np.prod(shape)) * dtype.itemsize)
    array = np.frombuffer(bits, np.uint8) & (1 if dtype == sp.bool_ else 255)
    return array.view(dtype.storage).reshape(shape)


ATTRIBUTES = [
    *(None, True, False, 0, -7, 2**300, -(2**300), 0.0, -0.0, 1e-320, 1e22, -float("inf")),
    *(float("nan"), -float("nan"), struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000001))[0]),
    *(complex(-0.0, float("nan")), 1j, "", 'a"\\\n#\u2028é\ud800', b"", b"\x00\xff"),
    *((), (1,), ((), (1.0, ("x", None))), Color.RED, Style.BOLD | Style.THIN, Style(0), Style(9)),
    *(sp.bf16, np.float32, sp.DType.external(sp.u8, identity="test.byte.v1")),
    *(N, -M, N % (M + 1), sp.min_dim(N, M) * 2 - 1, (M, (N // 2,))),
    *(np.zeros((0, 3), np.int8), np.array(1.5), np.array([0x7F800001], np.uint32).view("f4")),
    *(noise(dtype) for dtype in BY_NAME.values()),
    *(noise(dtype)[0, 0] for dtype in BY_NAME.values()),
]


def tagged(value):
    return build_op(Tag(value), sp.f32[N, M])


def nested(depth):
    def descend(x, flag, levels):
        return sp.cond(flag, lambda: descend(x, flag, levels - 1), lambda: x) if levels else -x

    return build(lambda x, flag: descend(x, flag, depth), sp.f32[N], sp.bool_[()])


def model():
    """A bit of everything: bounds, guards, a binding, bodies, effects and a nest."""
    with sp.Builder("a model") as b:
        x, w = b.input("x", sp.f32[N, 3]), b.input("layer/w", sp.f32[3, 2])
        b.bind(w, np.arange(6, dtype=np.float32).reshape(3, 2) / 8)
        y = snp.tanh(x @ w)
        b.guard(y, sp.Guard(N % 2, "==", 0))
        total, steps = sp.scan(lambda carry, row: (carry + row, carry), y[-1], y)
        (logged,) = b.add_op(Log(Color.BLUE, sink=[]), total)
        return b.freeze({"total": logged, "rest": [steps, None, (y,)]})
