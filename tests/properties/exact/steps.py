"""The steps of a random program. Each takes the draft and the latest value, and gives the next.

XLA's faults are mostly in rewrites of one op that reads another, so a program is a short chain, and
the steps of one chain tend to come from the same few families.
"""

from contextlib import suppress
from math import prod

import numpy as np

import semprog as sp
from semprog import ops
from tests.properties.exact.draft import Case, Draft, Rejected, require

_MAX_WORK = 2**21
"""The most terms in all of an op's sums, which the reference backend takes its time over."""
_MAX_TRIPS = 9
_RELATIONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "ne": np.not_equal,
    "eq": np.equal,
}


def draw(seed):
    """The case that a seed stands for."""
    d = Draft(seed)
    d.steps = [step for family in d.sample(_FAMILIES, d.randint(1, 3)) for step in family]
    with d.builder:
        x = _until_accepted(lambda: d.operand(d.choice(d.dtypes), d.shape()))
        y = _chain(d, x, d.randint(2, 5))
        outputs = [y, d.choice(d.values)] if d.chance(0.15) else [y]
    whole = d.builder.freeze(outputs)
    return pruned(whole, whole.outputs, d.arguments)


def pruned(program, roots, arguments):
    """What `roots` need of a program and of its arguments, which are given by name."""
    b = sp.Builder(program.name)
    needed = b.freeze(list(b.import_program(program, roots)))
    return Case(needed, [arguments[x.name] for x in needed.inputs])


def _chain(d, x, length):
    for _ in range(length):
        x = _until_accepted(_step, d, x)
    return x


def _until_accepted(attempt, *args):
    while True:
        with suppress(Rejected):
            return attempt(*args)


def _step(d, x):
    y = d.choice(d.steps if d.chance(0.8) else _ALL)(d, x)
    require(0 not in y.shape or d.chance(0.05) or 0 in x.shape)
    return y


def _beside(d, x):
    """Another operand for an elementwise op."""
    return x if d.chance(0.15) else d.operand(x.dtype, x.shape)


def _shuffled(d, *values):
    return d.sample(values, len(values))


def _sizes_within(d, shape):
    return tuple(d.choice([n, n, max(n - 1, 0), min(n, 1), d.randint(min(n, 1), n)]) for n in shape)


def _starts(d, x, sizes):
    dtype = d.integer_dtype() if d.chance(0.2) else sp.i32
    return [d.indices((), n - size, dtype) for n, size in zip(x.shape, sizes, strict=True)]


def _edge(d):
    return d.choice([0, 0, 0, 0, 1, 1, 2, 3, -1, -1, -2])


def _mostly_one(d):
    return d.choice([1, 1, 1, 1, 2, 2, 3])


# Elementwise


def _unary(d, x):
    plain = [ops.Neg, ops.Abs, ops.Abs, ops.Sign, ops.Not, ops.PopulationCount]
    op = d.choice([*plain, ops.CountLeadingZeros, lambda: ops.IntegerPow(d.randint(2, 3))])
    return d.add(op(), x)


def _arithmetic(d, x):
    op = d.choice([ops.Add, ops.Add, ops.Sub, ops.Mul, ops.Mul, ops.Maximum, ops.Minimum])
    return d.add(op(), *_shuffled(d, x, _beside(d, x)))


def _integral(d, x):
    """An op on integers, often with one small constant, as XLA's rewrites look for."""
    require(x.dtype.kind != "float")
    shifts = [ops.ShiftLeft, ops.ShiftRightLogical, ops.ShiftRightArithmetic]
    op = d.choice([*[ops.Div, ops.Rem] * 2, ops.Add, ops.Mul, ops.And, ops.Or, ops.Xor, *shifts])
    if d.chance(0.6):
        number = d.choice([-8, -3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 64, 100, 127, 128])
        return d.add(op(), x, d.full(x.dtype, x.shape, number))
    return d.add(op(), *_shuffled(d, x, _beside(d, x)))


def _compare(d, x):
    return d.add(ops.Compare(d.choice(list(_RELATIONS))), *_shuffled(d, x, _beside(d, x)))


def _select(d, x):
    which = _compare(d, x) if d.chance(0.7) else d.operand(sp.bool_, x.shape)
    return d.add(ops.Select(), which, *_shuffled(d, x, _beside(d, x)))


def _clamp(d, x):
    return d.add(ops.Clamp(), _beside(d, x), x, _beside(d, x))


def _convert(d, x):
    return d.add(ops.Convert(d.choice(d.dtypes)), x)


def _bitcast(d, x):
    require(x.dtype.kind != "float")  # A zero's sign is left to rounding.
    return d.add(ops.Bitcast(d.integer_dtype()), x)


# Shapes


def _reshape(d, x):
    shape = list(x.shape)
    for _ in range(d.randint(1, 2)):
        at = d.randint(0, len(shape))
        merged = prod(shape[at : (end := at + d.randint(0, 2))])
        factor = d.choice([k for k in (1, 2, 3, 4, 5, 8) if merged % k == 0])
        shape[at:end] = d.choice([[merged], [merged], _shuffled(d, factor, merged // factor)])
    return d.add(ops.Reshape(tuple(shape)), x)


def _transpose(d, x):
    require(x.ndim > 1)
    return d.add(ops.Transpose(d.permutation(x.ndim)), x)


def _broadcast(d, x):
    rank = x.ndim + d.randint(0, 2)
    axes = tuple(sorted(d.sample(range(rank), x.ndim)))
    kept = {axis: n for axis, n in zip(axes, x.shape, strict=True) if n != 1}
    shape = tuple(kept.get(axis, d.extent()) for axis in range(rank))
    return d.add(ops.BroadcastInDim(shape, axes), x)


def _reverse(d, x):
    return d.add(ops.Reverse(d.axes(x.ndim, 1)), x)


def _slice(d, x):
    sizes = _sizes_within(d, x.shape)
    starts = [
        d.choice([0, n - k, d.randint(0, n - k)]) for n, k in zip(x.shape, sizes, strict=True)
    ]
    limits = [start + size for start, size in zip(starts, sizes, strict=True)]
    strides = [d.choice([_mostly_one(d)] * 9 + [n + 1, 2**31, 2**63 - 1]) for n in x.shape]
    return d.add(ops.Slice(tuple(starts), tuple(limits), tuple(strides)), x)


def _pad(d, x):
    low, high = (tuple(_edge(d) for _ in x.shape) for _ in range(2))
    interior = tuple(d.choice([0, 0, 0, 0, 1, 2]) for _ in x.shape)
    padding = d.full(x.dtype, (), 0) if d.chance(0.6) else d.operand(x.dtype, ())
    return d.add(ops.Pad(low, high, interior), x, padding)


def _concatenate(d, x):
    axis = d.choice(d.axes(x.ndim, 1))

    def another():
        extent = d.choice([x.shape[axis], 1, d.extent()])
        return d.operand(x.dtype, (*x.shape[:axis], extent, *x.shape[axis + 1 :]))

    return d.add(
        ops.Concatenate(axis), *_shuffled(d, x, *(another() for _ in range(d.randint(1, 3))))
    )


def _diagonal(d, x):
    offset = d.randint(-2, 2)
    if d.chance(0.5):
        return d.add(d.choice([ops.Tril, ops.Triu])(offset), x)
    require(x.ndim > 1)
    op = d.choice([ops.ExtractDiagonal, ops.EmbedDiagonal])
    return d.add(op(*d.sample(range(x.ndim), 2), offset), x)


# Indexing


def _dynamic_slice(d, x):
    sizes = _sizes_within(d, x.shape)
    return d.add(ops.DynamicSlice(sizes), x, *_starts(d, x, sizes))


def _update(d, x):
    """Writes into `x`, or writes `x` into something larger."""
    if d.chance(0.3):
        x, update = d.operand(x.dtype, [n + d.choice([0, 0, 1, 3]) for n in x.shape]), x
    else:
        update = d.operand(x.dtype, _sizes_within(d, x.shape))
    return d.add(ops.DynamicUpdateSlice(), x, update, *_starts(d, x, update.shape))


def _update_from_itself(d, x):
    """Reads a window, changes it, and writes it back to the same place or another."""
    sizes = _sizes_within(d, x.shape)
    starts = _starts(d, x, sizes)
    window = d.add(ops.DynamicSlice(sizes), x, *starts) if d.chance(0.5) else d.part(x, sizes)
    for _ in range(d.randint(0, 2)):
        window = d.choice([_update, _arithmetic, _reverse, _transpose])(d, window)
    starts = starts if d.chance(0.5) else _starts(d, x, sizes)
    return d.add(ops.DynamicUpdateSlice(), x, window, *starts)


def _windows(d, x):
    """The dimension numbers, indices, window and windows' shape of a gather or a scatter."""
    require(x.ndim and 0 not in x.shape)
    indexed = _shuffled(d, *d.axes(x.ndim, 1)[:3])
    paired = [axis for axis in range(x.ndim) if axis not in indexed and d.chance(0.15)]
    collapsed = [axis for axis in sorted(indexed) if d.chance(0.6)]
    sizes = _sizes_within(d, x.shape)
    sizes = tuple(1 if axis in paired + collapsed else n for axis, n in enumerate(sizes))
    batch = [x.shape[axis] for axis in paired] + [d.extent() for _ in range(d.randint(0, 2))]
    indices = d.indices((*batch, len(indexed)), [x.shape[axis] - sizes[axis] for axis in indexed])
    kept = [size for axis, size in enumerate(sizes) if axis not in paired + collapsed]
    rank = len(batch) + len(kept)
    within = sorted(d.sample(range(rank), len(kept))) if d.chance(0.4) else range(len(batch), rank)
    shape = list(batch)
    for axis, size in zip(within, kept, strict=True):
        shape.insert(axis, size)
    numbers = map(tuple, (within, collapsed, indexed, paired, range(len(paired))))
    return list(numbers), indices, sizes, shape


def _gather(d, x):
    numbers, indices, sizes, _ = _windows(d, x)
    return d.add(ops.Gather(*numbers[:3], sizes, *numbers[3:]), x, indices)


def _scatter(d, x):
    numbers, indices, _, shape = _windows(d, x)
    combine = d.choice(["set", "set", "add", "add", "sub", "mul", "min", "max"])
    return d.add(ops.Scatter(*numbers, combine=combine), x, indices, d.operand(x.dtype, shape))


# Windows


def _geometry(d, x, dilate):
    """A window along some axes, as a pool has, or one that spans an axis, as a running sum has."""
    along = d.axes(x.ndim, 1)[-3:]

    def axis(position, n):
        if position not in along:
            return 1, 1, (0, 0), 1, 1
        if n and d.chance(0.15):
            return n, 1, d.choice([(0, 0), (n - 1, 0), (0, n - 1), (n, -1)]), 1, 1
        dilations = (_mostly_one(d) if dilate and d.chance(0.6) else 1 for _ in range(2))
        window = d.choice([1, 1, 2, 2, 3, 4, 5, 32])
        return window, d.choice([window, *[_mostly_one(d)] * 2]), (_edge(d), _edge(d)), *dilations

    geometry = list(zip(*map(axis, range(x.ndim), x.shape), strict=True))
    require(prod(geometry[0]) * prod(geometry[3]) * prod(x.shape) <= _MAX_WORK)
    return geometry


def _pool(d, x):
    op = d.choice(
        [ops.ReduceWindowSum, ops.ReduceWindowSum, ops.ReduceWindowMax, ops.ReduceWindowMin]
    )
    return d.add(op(*_geometry(d, x, True)), x)


def _unpool(d, x):
    geometry = _geometry(d, x, False)
    require(prod(geometry[0]) <= 64)
    pooled = d.add(ops.ReduceWindowMax(*geometry), x)
    op = ops.SelectAndScatterAdd(*geometry, select=d.choice(["max", "min"]))
    return d.add(op, d.operand(x.dtype, pooled.shape), x)


def _convolution(d, x):
    if x.ndim < 3:
        x = d.add(ops.Reshape((1,) * (3 - x.ndim + d.randint(0, 1)) + x.shape), x)
    rank, spatial = x.ndim, range(x.ndim - 2)
    require(rank <= 5)
    usual = [tuple(range(rank)), (0, rank - 1, *range(1, rank - 1))]
    lhs, rhs, result = (d.choice([*usual, d.permutation(rank)]) for _ in range(3))
    batch, features = x.shape[lhs[0]], x.shape[lhs[1]]
    groups = d.choice([(1, 1)] * 5 + [(2, 1), (max(features, 1), 1), (1, 2), (1, max(batch, 1))])
    outputs = prod(groups) * d.choice([1, 1, 2, 3, 8, 17, 32])
    kernel = [outputs, features // groups[0], *(d.choice([1, 1, 2, 3, 4]) for _ in spatial)]
    strides, *dilations = (
        tuple(_mostly_one(d) if on else 1 for _ in spatial) for on in _switches(d)
    )
    require(prod(x.shape) * prod(dilations[0]) * outputs * prod(kernel[2:]) <= _MAX_WORK * 4)
    padding = tuple((_edge(d), _edge(d)) for _ in spatial)
    op = ops.Convolution(
        strides, padding, *dilations, lhs, rhs, result, *groups, dtype=_wider(d, x)
    )
    return d.add(op, x, d.operand(x.dtype, [kernel[rhs.index(axis)] for axis in range(rank)]))


def _switches(d):
    return [d.chance(0.4) for _ in range(3)]


def _wider(d, x):
    """Now and then, a wider dtype in which to sum products."""
    wider = {sp.i8: sp.i32, sp.i16: sp.i32, sp.u8: sp.u32, sp.f16: sp.f32, sp.bf16: sp.f32}
    return wider.get(x.dtype) if d.chance(0.5) else None


# Reductions


def _reduce(d, x):
    others = [ops.ReduceProd, ops.ReduceAny, ops.ReduceAll, ops.ReduceXor]
    op = d.choice([*[ops.ReduceSum] * 5, ops.ReduceMax, ops.ReduceMin, d.choice(others)])
    axes = d.axes(x.ndim, 1)
    return d.add(op(axes if d.chance(0.5) else (d.choice(axes),)), x)


def _sum_of_products(d, x):
    products = d.add(ops.Mul(), x, x if d.chance(0.3) else _beside(d, x))
    return d.add(ops.ReduceSum((d.choice(d.axes(x.ndim, 1)),)), products)


def _dot(d, x):
    order = d.permutation(x.ndim)
    contracted = order[: d.choice([0, 1, 1, 1, 1, 2])]
    batch = order[len(contracted) :][: d.choice([0, 0, 0, 1, 2])]
    shape = [x.shape[axis] for axis in batch + contracted]
    free = [d.choice([d.extent(), d.extent(), 32, 65]) for _ in range(d.choice([0, 1, 1, 1, 2]))]
    require(prod(x.shape) * prod(free) <= _MAX_WORK * 4)
    places = d.permutation(len(shape + free))
    other = d.operand(x.dtype, [(shape + free)[places.index(axis)] for axis in sorted(places)])
    sides = (x, contracted, batch), (other, places[len(batch) : len(shape)], places[: len(batch)])
    operands, contracting, batches = zip(*_shuffled(d, *sides), strict=True)
    return d.add(ops.DotGeneral(*contracting, *batches, dtype=_wider(d, x)), *operands)


def _cumulative(d, x):
    op = d.choice([ops.CumSum, ops.CumSum, ops.CumMax, ops.CumMin, ops.CumProd])
    return d.add(op(d.choice(d.axes(x.ndim, 1)), d.chance(0.3)), x)


def _position(d, x):
    return d.add(d.choice([ops.Argmax, ops.Argmin])(d.choice(d.axes(x.ndim, 1))), x)


def _sort(d, x):
    require(prod(x.shape) <= 2**15)
    others = [d.operand(d.choice([sp.i32, x.dtype]), x.shape) for _ in range(d.randint(0, 2))]
    op = ops.Sort(d.choice(d.axes(x.ndim, 1)), d.randint(1, 1 + len(others)))
    return d.choice(d.add_all(op, x, *others))


def _top_k(d, x):
    require(prod(x.shape) <= 2**15)
    if x.dtype.kind == "float":  # This op ranks -0.0 below 0.0, so zeros are made positive.
        x = d.add(ops.Convert(x.dtype), d.add(ops.Convert(sp.i8), x))
    axis = d.choice(d.axes(x.ndim, 1))
    return d.choice(d.add_all(ops.TopK(_sizes_within(d, x.shape)[axis], axis), x))


# Control flow


def _like(d, x, counter=None):
    """In a body, a few steps from `x` that end in its type."""
    require(0 not in x.shape)
    y = _chain(d, x, d.randint(0, 2))
    if y.type != x.type:
        y = d.add(ops.Convert(x.dtype), y)
        flat = d.add(ops.Reshape((prod(y.shape),)), y)
        if prod(y.shape) >= prod(x.shape):
            y = d.add(ops.Reshape(x.shape), d.part(flat, (prod(x.shape),)))
        else:
            start = d.indices((), prod(x.shape)) if counter is None else counter
            whole = d.add(ops.Reshape((prod(x.shape),)), x)
            y = d.add(ops.Reshape(x.shape), d.add(ops.DynamicUpdateSlice(), whole, flat, start))
    if counter is not None and d.chance(0.6):
        y = d.choice([_count, _store])(d, y, counter)
    return d.bounded(y)


def _count(d, x, counter):
    """A step that depends on how a loop's counter compares with a number."""
    limit = d.full(counter.dtype, (), d.randint(-2, 9))
    test = d.add(ops.Compare(d.choice(list(_RELATIONS))), *_shuffled(d, counter, limit))
    ones = d.add(ops.BroadcastInDim(x.shape), d.add(ops.Convert(x.dtype), test))
    return d.add(ops.Xor() if x.dtype == sp.bool_ else ops.Add(), x, ones)


def _store(d, x, counter):
    """Writes a row at a loop's counter."""
    require(x.ndim)
    row = d.operand(x.dtype, (1, *x.shape[1:]))
    zeros = [d.full(counter.dtype, (), 0)] * (x.ndim - 1)
    return d.add(ops.DynamicUpdateSlice(), x, row, counter, *zeros)


def _counting(d, dtype):
    """A start, relation, limit and step with which a loop soon ends, if only by wrapping."""
    limits = np.iinfo(dtype.storage)
    origin = d.choice([0, 0, 0, 0, limits.max - 5])
    numbers = (
        origin + d.randint(-3, 3),
        origin + d.randint(-3, 9),
        d.choice([1, 1, 2, 3, 7, -1, -2]),
    )
    start, limit, step = np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype.storage)
    relation = d.choice(["lt", "lt", "lt", *_RELATIONS])
    counters = start + step * np.arange(_MAX_TRIPS, dtype=dtype.storage)
    going_on = _RELATIONS[relation](counters, limit)
    require(not going_on.all() and (going_on[0] or d.chance(0.2)))
    return start, relation, limit, step


def _while(d, x):
    require(d.depth < 2)
    start, relation, limit, step = _counting(d, d.integer_dtype() if d.chance(0.4) else sp.i32)
    start, limit, step = (
        d.literal(n) if d.chance(0.7) else d.given(n) for n in (start, limit, step)
    )
    carry = [d.bounded(y) for y in (x, *([d.operand(x.dtype, x.shape)] * d.randint(0, 1)))]

    def test(state):
        return d.builder.add_op(ops.Compare(relation), state[0], limit)[0]

    def body(state):
        with d.body(*state):
            counter, first, *rest = state
            carried = _shuffled(d, _like(d, first, counter), *rest)
            return [d.add(ops.Add(), counter, step), *carried]

    counter, *results = d.small(sp.while_loop(test, body, [start, *carry]))
    return _count(d, d.choice(results), counter) if d.chance(0.2) else d.choice(results)


def _scan(d, x):
    require(d.depth < 2 and x.ndim and x.shape[0] <= 20)
    x, start = d.bounded(x), d.bounded(d.operand(x.dtype, x.shape[1:]))

    def body(carry, row):
        with d.body(carry, row):
            mixed = d.bounded(d.add(d.choice([ops.Add, ops.Sub, ops.Maximum])(), carry, row))
            return _like(d, mixed), d.bounded(_chain(d, d.choice([carry, mixed]), d.randint(0, 1)))

    final, stacked = d.small(sp.scan(body, start, x, reverse=d.chance(0.3)))
    return stacked if d.chance(0.7) else final


def _branch(d, x):
    require(d.depth < 2)

    def body(x):
        with d.body(x):
            return _like(d, x)

    if d.chance(0.5):
        return d.small([sp.cond(d.operand(sp.bool_, ()), body, body, d.bounded(x))])[0]
    return d.small([sp.switch(d.indices((), 2), [body] * d.randint(1, 3), d.bounded(x))])[0]


_FAMILIES = [
    [_unary, _arithmetic, _integral, _integral, _compare, _select, _clamp, _convert, _bitcast],
    [_arithmetic, _integral, _convert],
    [_reshape, _transpose, _broadcast, _reverse, _slice, _pad, _concatenate, _diagonal],
    [_slice, _pad, _concatenate, _reshape],
    [_dynamic_slice, _update, _update_from_itself, _reshape],
    [_gather, _scatter, _dynamic_slice],
    [_pool, _pool, _convolution, _convolution, _unpool, _pad],
    [_reduce, _sum_of_products, _dot, _dot, _arithmetic],
    [_reduce, _cumulative, _position, _sort, _top_k, _slice],
    [_while, _while, _scan, _branch],
]
_ALL = [step for family in _FAMILIES for step in family]
