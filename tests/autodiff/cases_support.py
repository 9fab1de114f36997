"""Functions that between them use every op with a derivative, with their operands' types.

A type is a string such as `"c n 3"`: a kind (real, positive, complex or integer) and the extents.
"""

import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from tests.support import build

la = snp.linalg
R = sp.f64[()]


def op(made, pick=None):
    def apply(*xs):
        ys = xs[0].builder.add_op(
            made(*xs) if callable(made) and not isinstance(made, sp.Op) else made, *xs
        )
        return ys if pick is None else pick(*ys)

    return apply


def unit(x):
    return snp.tanh(x) * 0.9


def steady(a):
    """A matrix that is far from singular."""
    return a + 4 * snp.eye(*a.shape[-2:])


def projectors(vectors):
    """What does not depend on the phase of each column."""
    return vectors[..., :, None, :] * vectors[..., None, :, :].conj()


def conv(**attributes):
    return op(ops.Convolution(**attributes))


def scattered(combine, **options):
    made = ops.Scatter((1,), (0,), (0,), combine=combine, **options)
    return lambda x, u: op(made)(x, snp.asarray([[2], [0], [7], [-1 if options else 2]]), u)


_REAL = ["Cbrt", "Erf", "Erfc", "BesselI0e", "BesselI1e", "Floor", "Ceil", "Round"]
_ANY = ["Abs", "Asinh", "Atan", "Conj", "Cos", "Cosh", "Exp", "Exp2", "Expm1", "Imag", "Logistic"]
_ANY += ["Neg", "Real", "Sin", "Sinh", "Tan", "Tanh", "OptimizationBarrier"]
_POSITIVE = ["Log", "Log1p", "Log2", "Rsqrt", "Sqrt"]
_WINDOW = {"window": (2, 2), "strides": (2, 1), "padding": ((1, 0), (0, 1))}
_DILATED = {"window": (2, 2), "base_dilation": (2, 1), "window_dilation": (1, 2)}
_PAIR = build(lambda a, b, c, d: (a * c, a * d + b * c), R, R, R, R)

CASES = {
    **{name: (op(getattr(ops, name)()), "r n") for name in (*_REAL, *_ANY, "Sign")},
    **{name: (op(getattr(ops, name)()), "p n") for name in (*_POSITIVE, "Lgamma", "Digamma")},
    **{
        f"complex {name}": (op(getattr(ops, name)()), "c n")
        for name in (*_ANY, *_POSITIVE, "Acos", "Asin", "Acosh", "Atanh")
    },
    **{
        name: (lambda x, name=name: op(getattr(ops, name)())(unit(x)), "r n")
        for name in ("Acos", "Asin", "Atanh", "ErfInv")
    },
    "acosh": (lambda x: snp.arccosh(x + 1), "p n"),
    **{
        name: (op(getattr(ops, name)()), "r n", "r m")
        for name in ("Add", "Sub", "Mul", "Div", "Rem", "Atan2", "Maximum", "Minimum", "Complex")
    },
    **{
        f"complex {name}": (op(getattr(ops, name)()), "c n", "c n")
        for name in ("Mul", "Div", "Pow")
    },
    **{name: (op(getattr(ops, name)()), "p n", "p n") for name in ("Pow", "Igamma", "Igammac")},
    "clamp": (lambda low, x, gap: op(ops.Clamp())(low, x, low + gap), "r n", "r n", "p n"),
    "powers": (lambda x: [op(ops.IntegerPow(k))(x) for k in (-2, 0, 1, 2, 5)], "c n"),
    "betainc": (
        lambda x: op(ops.Betainc())(snp.full_like(x, 2), snp.full_like(x, 3), unit(x)),
        "p n",
    ),
    "polygamma": (lambda x: op(ops.Polygamma())(snp.full_like(x, 2), x), "p n"),
    "hint": (op(ops.Hint("name", "x")), "r n"),
    "convert": (lambda x, z: (x.astype(sp.c128), op(ops.Convert(sp.f64))(z)), "r n", "c n"),
    "select": (lambda x, y: snp.where(x > y, x, y * y), "r n", "r n"),
    "reshape": (lambda x: (x[:, 1:].reshape(-1) ** 2, x.T, x[::-1], x[:, None] * x), "r m n"),
    "slices": (lambda x: (x[2:][1:], snp.diff(x, 3), x[1::2][1::2][1::2][1::2], x[:-1:3]), "r n"),
    "two lengths": (lambda a, b: a[2:] * b[1:-1], "r n", "r m"),
    "pad": (op(ops.Pad((1, -1), (2, 2), (2, 0))), "r n 3", "r"),
    "concatenate": (lambda x, y: snp.concatenate([x, y[1:], x]), "r n", "r m"),
    "diagonals": (
        lambda x: (snp.diagonal(x, 1), snp.diag(x[:, 0], -1), snp.tril(x), snp.triu(x, 1)),
        "r n 3",
    ),
    "reductions": (
        lambda x: (x.sum(0), x.prod(), x.prod(0), x.max(0, initial=0), x.min(1)),
        "r n 3",
    ),
    "complex product": (lambda x: (x.prod(), x.cumprod()), "c n"),
    **{
        f"{made.__name__} {n}": (
            lambda x, made=made: (op(made(0))(x), op(made(0, True))(x)),
            f"r {n} 2",
        )
        for made in (ops.CumSum, ops.CumProd, ops.CumMax, ops.CumMin, ops.CumLogSumExp)
        for n in ("n", 5)
    },
    **{
        f"reduce {n}": (
            lambda x, y: op(ops.Reduce((_PAIR,), (0,)))(
                x, y, snp.ones((), sp.f64), snp.zeros((), sp.f64)
            ),
            f"r {n} 2",
            f"r {n} 2",
        )
        for n in ("n", 5)
    },
    "sort": (lambda x, y: op(ops.Sort(0))(x, y), "r n 2", "c n 2"),
    "top_k": (op(ops.TopK(2, 1)), "r n 3"),
    "matmul": (snp.matmul, "c n 3", "c 3 m"),
    "dot_general": (op(ops.DotGeneral((3, 0), (0, 2), (1,), (3,))), "r 2 n 3 4", "r 4 5 2 n"),
    "convolve": (lambda x, k: snp.convolve(x, k, "valid"), "r n", "r 3"),
    "strided": (conv(strides=(2,), padding=((1, 2),), rhs_dilation=(2,)), "r 2 2 n", "r 3 2 2"),
    "transposed": (
        conv(lhs_dilation=(2, 1), lhs_layout=(0, 3, 1, 2), rhs_layout=(3, 2, 0, 1)),
        "c 1 n 3 2",
        "c 2 2 2 1",
    ),
    "feature groups": (conv(feature_groups=2), "r n 4 3", "r 6 2 2"),
    "batch groups": (conv(batch_groups=2), "r 4 3 n", "r 6 3 2"),
    **{
        f"{made.__name__} {name}": (op(made(**options)), "r n 4")
        for made in (ops.ReduceWindowSum, ops.ReduceWindowMax, ops.ReduceWindowMin)
        for name, options in (("strided", _WINDOW), ("dilated", _DILATED))
    },
    "reduce_window": (
        lambda x, y: op(ops.ReduceWindow((_PAIR,), **_WINDOW))(
            x, y, snp.ones((), sp.f64), snp.zeros((), sp.f64)
        ),
        "r n 3",
        "r n 3",
    ),
    "selections": (
        lambda t, x: op(ops.SelectAndScatterAdd(**_WINDOW))(
            *op(ops.SelectAndGatherAdd(**_WINDOW))(t, x), x
        ),
        "r n 3",
        "r n 3",
    ),
    "dynamic slices": (
        lambda x, u, i: (
            op(ops.DynamicSlice((2, 3)))(x, i, i),
            op(ops.DynamicUpdateSlice())(x, u, i, i),
        ),
        "r n 3",
        "r 2 2",
        "i",
    ),
    "gather": (op(ops.Gather((1,), (0,), (0, 1), (1, 2))), "r n 4", "i m 2"),
    "take": (lambda x, i: (x[i], snp.take_along_axis(x, i[:, None], 0)), "r n 1", "i m"),
    **{
        f"scatter {how}": (scattered(how), "r n 2", "r 4 2")
        for how in ("set", "add", "sub", "min", "max")
    },
    "scatter mul": (scattered("mul", unique_indices=True), "r n 2", "r 4 2"),
    "scatter by values": (lambda x, i, u: x.at[i].set(u), "r n", "i m", "r m"),
    "scatter_with": (
        op(ops.ScatterWith((build(lambda a, b: a * b + a, R, R),), (1,), (0,), (0,))),
        "r n 2",
        "i 4 1",
        "r 4 2",
    ),
    "fft": (lambda z: [op(ops.Fft(kind, z.shape))(z) for kind in ("fft", "ifft")], "c 2 n"),
    "rfft": (
        lambda x: op(ops.Fft("irfft", x.shape))(op(ops.Fft("rfft", x.shape))(x)[0] ** 2),
        "r 2 n",
    ),
    "cuts": (lambda x, k: (x[x > 0] ** 2, snp.pad_to_match(snp.sin(x[:k]), x)), "r n", "I"),
    **{
        f"{name} {kind}": (function, *(f"{kind} {shape}" for shape in shapes))
        for kind in "rc"
        for name, (function, *shapes) in {
            "cholesky": (lambda a: la.cholesky(steady(steady(a))), "n n"),
            "solve": (lambda a, b: la.solve(steady(a), b), "n n", "n 2"),
            "det": (lambda a: (la.det(a), la.slogdet(a)), "2 n n"),
            "lu": (la.lu_factor, "n 4"),
            "qr": (la.qr, "n 4"),
            "svd": (
                op(ops.Svd(), lambda u, s, vh: (s, projectors(u), projectors(vh.T), u @ vh)),
                "n 4",
            ),
            "singular values": (lambda a: (la.svdvals(a), la.svd(a).S), "n 4"),
            "eigh": (op(ops.Eigh(False), lambda w, v: (w, projectors(v))), "n n"),
            "eig": (
                op(ops.Eig(True), lambda w, u, v: [(projectors(z) * w).sum(-1) for z in (u, v)]),
                "n n",
            ),
            "eigvals": (lambda a: snp.sin(la.eigvals(a)).sum(), "n n"),
            "pinv": (la.pinv, "n 4"),
            "norm": (lambda a: (la.norm(a, axis=0), la.norm(a, 3, axis=0)), "n 2"),
            "triangular": (
                lambda a, b: [
                    op(ops.TriangularSolve(*flags))(steady(a), b)
                    for flags in (
                        (True, True, True, True, False),
                        (False, False, False, True, True),
                    )
                ],
                "n n",
                "n n",
            ),
            "tridiagonal": (
                lambda a, b, c, y: op(ops.TridiagonalSolve())(a, b + 5, c, y),
                "n",
                "n",
                "n",
                "n 2",
            ),
        }.items()
    },
    "scan": (
        lambda x, w: sp.scan(
            lambda c, y: (snp.tanh(c @ snp.exp(w) + y), c * y), w[0], x, reverse=True
        ),
        "r n 2",
        "r 2 2",
    ),
    "branches": (
        lambda x, y, i: sp.switch(i, [lambda: snp.sin(x) * y, lambda: x, lambda: snp.ones_like(x)]),
        "r n",
        "r n",
        "i",
    ),
    "cond": (lambda x: sp.cond(x.sum() > 0, lambda: snp.exp(x), lambda: x * x), "r n"),
    "calls": (
        lambda x, w: sp.checkpoint(lambda x: sp.nn.softmax(sp.nn.gelu(x) * w))(x) * x,
        "r n",
        "r n",
    ),
    "cuts in bodies": (
        lambda x: sp.fori_loop(
            0, 2, lambda i, c: c * sp.function(lambda y: y[y > 0] ** 2)(c).sum() / 4, x
        ),
        "r n",
    ),
    "a carried cut": (lambda x: sp.fori_loop(0, 2, lambda i, c: snp.sin(3 * c[c > 0]), x), "r n"),
}

_DTYPES = {"r": sp.f64, "p": sp.f64, "c": sp.c128, "i": sp.i32, "I": sp.i32}


def types_of(name):
    words = (text.split() for text in CASES[name][1:])
    return [
        _DTYPES[kind][tuple(int(e) if e.isdigit() else e for e in shape)] for kind, *shape in words
    ]


def arrays_of(name, size, random):
    arrays = []
    for kind, *extents in (text.split() for text in CASES[name][1:]):
        shape = [int(e) if e.isdigit() else size for e in extents]
        real, imag = random.normal(size=(2, *shape))
        whole = random.integers(-1, size + 2, shape).astype(np.int32)
        arrays.append(
            np.asarray({"r": real, "p": abs(real) + 0.5, "c": real + 1j * imag}.get(kind, whole))
        )
    return arrays
