"""Every core op has a rule on each backend, and an entry in `spec/ops/` whose example is right."""

import doctest
import re

import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.backends.jax.table import RULES as JAX_RULES
from semprog.backends.reference.table import RULES as REFERENCE_RULES
from semprog.ir.arrays import as_literal
from semprog.ir.op import CORE_OPS
from tests.support import ROOT, build, build_op, run_both, type_of

ENTRIES = {
    entry.split()[0]: entry
    for page in sorted((ROOT / "spec/ops").glob("*.md"))
    for entry in re.split(r"^### ", page.read_text(), flags=re.M)[1:]
}


def run(op, *operands):
    """Prints each result of an op, on which both backends agree, with floats to four places."""
    arrays = [as_literal(operand) for operand in operands]
    for result in run_both(build_op(op, *map(type_of, arrays)), *arrays):
        wide = complex if result.dtype.kind == "c" else float
        shown = result if result.dtype.kind in "biu" else result.astype(wide).round(4)
        print(type_of(result), np.asarray(shown).tolist())


def test_tables_and_spec_list_the_same_ops():
    # A call changes the sizes that are in force, so each backend's walk runs it itself.
    assert set(CORE_OPS.values()) - {ops.Call} == set(REFERENCE_RULES) == set(JAX_RULES)
    assert set(CORE_OPS) == set(ENTRIES)
    assert all(getattr(ops, cls.__name__) is cls for cls in CORE_OPS.values())


@pytest.mark.parametrize("name", ENTRIES)
def test_example(name):
    names = {"np": np, "sp": sp, "ops": ops, "run": run, "build": build}
    text = ENTRIES[name].replace("```", "\n")
    example = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
    assert f"ops.{CORE_OPS[name].__name__}(" in "".join(e.source for e in example.examples)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
