"""Runs cases on both backends, and narrows each difference to a few ops.

Starting a compilation costs more than a small program does, so many are compiled side by side.
XLA may end the process or never return, so that happens in a worker.
"""

import multiprocessing
import signal
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

import jax
import numpy as np

import semprog as sp
from tests.properties.exact.draft import Case, type_of
from tests.properties.exact.steps import draw, pruned

BATCH = 25
_PATIENCE = 30
"""The CPU seconds after which a worker is taken to be in a loop that never ends."""


class Finding(NamedTuple):
    """A case on which the JAX backend fails."""

    seed: int
    case: Case
    fault: str
    warned: bool
    """Whether tracing the seed's program gave a warning."""

    def __str__(self):
        inputs = zip(self.case.program.inputs, self.case.arguments, strict=True)
        arguments = [f"{x.name} = {_brief(array)}" for x, array in inputs]
        title = f"seed {self.seed}{', with a warning' if self.warned else ''}: {self.fault}"
        return "\n".join([title, str(self.case.program), *arguments])


def _brief(array):
    return " ".join(np.array2string(np.ravel(array), threshold=12, separator=", ").split())


def call_directly(program, arguments):
    return sp.lower(program)(*arguments)


def call_under_jit(program, arguments):
    """As a caller does who passes no compiler options."""
    with jax.enable_x64(_is_wide(program)):
        return jax.jit(sp.lower(program))(*arguments)


def _is_wide(program):
    results = [y for operation in program.operations for y in operation.results]
    return any(x.dtype.itemsize == 8 for x in (*program.inputs, *results)) or any(
        _is_wide(body) for operation in program.operations for body in operation.op.bodies
    )


def _setting(case):
    """What a case would impose on a whole batch, and so might hide the faults of others with."""
    return _is_wide(case.program), repr(sp.lower(case.program).compiler_options)


def _difference(actual, expected):
    for position, (have, want) in enumerate(zip(map(np.asarray, actual), expected, strict=True)):
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            return f"output {position} is {type_of(have)}, not {type_of(want)}"
        if (wrong := have != want).any():
            where = f"{wrong.sum()} of {wrong.size} places, from {np.argmax(wrong)}"
            return (
                f"output {position} has {_brief(have[wrong])} for {_brief(want[wrong])} at {where}"
            )
    return None


def _compare(call, cases):
    """In the worker: what is wrong with each case, or None, when they are compiled together."""
    signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
    b = sp.Builder()
    outputs = [b.import_program(case.program, prefix=f"{i}.") for i, case in enumerate(cases)]
    try:
        with warnings.catch_warnings(action="ignore"):
            results = call(b.freeze(outputs), [x for case in cases for x in case.arguments])
            jax.block_until_ready(results)
    except Exception as error:
        return [f"{type(error).__name__}: {error}"[:400]] * len(cases)
    expected = (sp.evaluate(case.program, *case.arguments) for case in cases)
    return list(map(_difference, results, expected))


def _warns(case):
    """In the worker: whether a caller's trace of the case gets a warning."""
    widths = jax.enable_x64(_is_wide(case.program))
    with warnings.catch_warnings(record=True, action="always") as caught, widths:
        jax.make_jaxpr(sp.lower(case.program))(*case.arguments)
    return bool(caught)


def _settings(cases):
    return list(map(_setting, cases))


class Search:
    """Compares `call(program, arguments)` with the reference backend. Use it in a `with`."""

    def __init__(self, call=call_directly):
        self._call = call
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__])  # So that a new worker starts at once.

    def __enter__(self):
        self._worker = ProcessPoolExecutor(1, self._context)
        return self

    def __exit__(self, *exception):
        self._worker.shutdown()

    def findings(self, seeds):
        """A finding for each of these seeds that fails."""
        cases = {seed: draw(seed) for seed in seeds}
        groups = defaultdict(list)
        settings = self._worker.submit(_settings, list(cases.values())).result()
        for seed, setting in zip(cases, settings, strict=True):
            groups[setting].append(seed)
        for group in groups.values():
            for start in range(0, len(group), BATCH):
                batch = {seed: cases[seed] for seed in group[start : start + BATCH]}
                for seed, fault in self.failures(batch).items():
                    traced = self._call is call_under_jit
                    warned = traced and self._worker.submit(_warns, cases[seed]).result()
                    yield Finding(seed, cases[seed], fault, warned)

    def failures(self, batch):
        """The fault of each case that fails, for a dict of cases."""
        faults = dict(zip(batch, self._faults(list(batch.values())), strict=True))
        suspects = [key for key, fault in faults.items() if fault]
        if len(batch) == 1 or not suspects:
            return {key: faults[key] for key in suspects}
        half = len(suspects) // 2
        parts = [part for part in (suspects[:half], suspects[half:]) if part]
        found = {}
        for part in parts:
            found |= self.failures({key: batch[key] for key in part})
        return found or {suspects[0]: f"only in a batch of {list(batch)}: {faults[suspects[0]]}"}

    def narrowed(self, finding):
        """The finding with as few ops as still fail."""
        for case in _smaller(finding.case):
            if fault := self._faults([case])[0]:
                return self.narrowed(finding._replace(case=case, fault=fault))
        return finding

    def _faults(self, cases):
        try:
            return self._worker.submit(_compare, self._call, cases).result()
        except BrokenProcessPool:
            self._worker.shutdown()
            self._worker = ProcessPoolExecutor(1, self._context)
            return ["the process crashes or hangs"] * len(cases)


def _smaller(case):
    """Cases that end at an earlier value, and then cases that take a value as an input."""
    program = case.program
    arguments = {x.name: array for x, array in zip(program.inputs, case.arguments, strict=True)}
    computed = [
        y for operation in program.operations if operation.operands for y in operation.results
    ]
    for y in computed:
        if len(program.outputs) > 1 or y not in set(program.outputs):
            shorter = pruned(program, [y], arguments)
            if len(shorter.program.operations) < len(program.operations):
                yield shorter
    for y in reversed(computed):
        if y not in set(program.outputs):
            source, given = pruned(program, [y], arguments)
            (array,) = sp.evaluate(source, *given)
            name = f"y{len(program.operations)}"
            cut = _with_input(program, y, name)
            shorter = pruned(cut, cut.outputs, arguments | {name: array})
            if len(shorter.program.operations) < len(program.operations):
                yield shorter


def _with_input(program, value, name):
    """The program with a new input in the place of one of its values."""
    b = sp.Builder(program.name)
    copies = {x: b.input(x.name, x.type) for x in program.inputs}
    replacement = {value: b.input(name, value.type)}
    for operation in program.operations:
        results = b.copy_op(operation, *(copies[x] for x in operation.operands))
        copies |= dict(zip(operation.results, results, strict=True)) | replacement
    return b.freeze([copies[y] for y in program.outputs])
