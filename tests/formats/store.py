"""Writes a stored file with the ops that no stored file has yet, and its expected results.

    python -m tests.formats.store NAME

A stored file stands for users' files, so it is never written again.
"""

import doctest
import sys
from pathlib import Path

import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog.ir.arrays import as_literal
from semprog.ir.op import CORE_OPS
from semprog.types.dtypes import BY_NAME
from tests.formats.support import ATTRIBUTES, EXTENSIONS, Tag, model
from tests.support import ROOT, build, type_of

STORED = Path(__file__).parent / "stored"
SIGN_IS_FREE = {"svd", "eigh", "eig", "qr"}


def stored_ops():
    programs = [sp.load(path, extensions=EXTENSIONS) for path in STORED.glob("*.semprog")]
    return {operation.op.name for program in programs for operation in program.operations}


def results(program):
    """The flat results of a program whose inputs are all bound, in dtypes that NumPy can store."""
    flat = sp.ir.nests.flatten(sp.evaluate(program))[0]
    return [x.astype(np.float32) if x.dtype == sp.bf16 else x for x in flat]


def add_examples(b, names):
    """Adds the specification's example of each of these ops, and gives their results."""
    from tests.test_spec_ops import ENTRIES

    outputs = {name: [] for name in names}

    def run(op, *operands):
        values = b.add_op(op, *(bound_input(b, as_literal(x)) for x in operands))
        outputs[name] += map(snp.abs, values) if op.name in SIGN_IS_FREE else values

    for name in names:
        scope = {"np": np, "sp": sp, "ops": sp.ops, "run": run, "build": build}
        for example in doctest.DocTestParser().get_examples(ENTRIES[name].replace("```", "\n")):
            with b.located(sp.Location(name, example.lineno)):
                exec(example.source, scope)
    return outputs


def add_features(b):
    """Adds every kind of dtype, attribute and declaration, and gives the results."""
    outputs = [bound_input(b, np.arange(3).astype(dtype.storage)) for dtype in BY_NAME.values()]
    x = b.input("x", sp.f32[sp.dim("n", max=9), 3])
    b.bind(x, np.arange(12, dtype=np.float32).reshape(4, 3) / 16)
    b.bind(b.input("sized", sp.u8["m"]), [1, 2])
    tagged = b.add_op(Tag(tuple(ATTRIBUTES)), x)
    return [*outputs, *tagged, *b.import_program(model(), inputs={"x": x})]


def bound_input(b, array):
    value = b.input(f"in{len(b._table.inputs)}", type_of(array))
    b.bind(value, array)
    return value


def with_relative_locations(program):
    spec = sp.ProgramSpec.from_program(program)
    for block in (spec, *spec.bodies):
        for operation in block.operations:
            operation.location.file = operation.location.file.removeprefix(f"{ROOT}/")
    return spec.freeze(program.bindings, extensions=EXTENSIONS)


def main(name):
    b = sp.Builder(name)
    examples = add_examples(b, sorted(CORE_OPS.keys() - stored_ops()))
    program = with_relative_locations(b.freeze({"ops": examples, "features": add_features(b)}))
    with (STORED / f"{name}.npz").open("xb") as file:
        np.savez_compressed(file, *results(program))
    sp.save(program, STORED / f"{name}.semprog")


if __name__ == "__main__":
    main(*sys.argv[1:])
