"""Stores a program with what no stored file has yet: in each form, and with what it must give.

    python -m tests.formats.store NAME

A stored file stands for users' files, so it is never written again.
"""

import doctest
import json
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import jax
import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog.formats import AliasSpec, EffectSpec, NestSpec, ParameterSpec, container
from semprog.ir.arrays import as_literal
from semprog.ir.attributes import write_attribute
from semprog.ir.op import CORE_OPS, fields
from semprog.types.dtypes import BY_NAME
from tests.formats.support import ATTRIBUTES, EXTENSIONS, Spread, Tag, model
from tests.support import ROOT, build, type_of

STORED = Path(__file__).parent / "stored"
SIGN_IS_FREE = {"svd", "eigh", "eig", "qr"}


def options(cls, field):
    """The words that a field of an op or a record can be."""
    hint = get_type_hints(cls)[field]
    literals = (part for part in (hint, *get_args(hint)) if get_origin(part) is Literal)
    return [word for literal in literals for word in get_args(literal)]


def vocabulary():
    """Everything that a file can name. An entry for an op starts with the op's name."""
    for name, cls in CORE_OPS.items():
        yield (name,)
        for field in (field.name for field in fields(cls) if field.compare):
            yield name, field
            yield from ((name, field, word) for word in options(cls, field))
    yield from (("a dtype", name) for name in BY_NAME)
    yield from (("an attribute", write_attribute(value)) for value in ATTRIBUTES)
    yield from (("an effect", access) for access in options(EffectSpec, "access"))
    yield from (("an alias", kind) for kind in options(AliasSpec, "kind"))
    yield from (("a nest", kind) for kind in options(NestSpec, "kind"))


def named_in(path):
    """The part of the vocabulary that a file holds.

    It is read off the manifest, since a loaded op also has the attributes that came later.
    """
    manifest = json.loads(container.read(str(path))[0])
    for step in manifest["main"]["step_table"]:
        yield (step["op"],)
        for field, text in step["attributes"].items():
            yield from [(step["op"], field), (step["op"], field, text.strip('"'))]
        yield from (("an effect", effect["access"]) for effect in step.get("effects", ()))
        yield from (("an alias", alias["kind"]) for alias in step.get("aliases", ()))
    yield from (("a dtype", type.partition("[")[0]) for type in manifest["tensors"])
    yield from (("a nest", nest["kind"]) for nest in manifest["nest"])
    for operation in sp.load(path, extensions=EXTENSIONS).operations:
        if type(operation.op) is Tag:
            yield from (("an attribute", write_attribute(value)) for value in operation.op.value)


def unstored():
    """What no stored file holds."""
    return set(vocabulary()).difference(*map(named_in, STORED.glob("*.semprog")))


def results(program):
    """The flat results of a program whose inputs are all bound, in dtypes that NumPy can store."""
    flat = sp.ir.nests.flatten(sp.evaluate(program))[0]
    return [x.astype(np.float32) if x.dtype == sp.bf16 else x for x in flat]


def add_examples(b, names):
    """Adds the specification's example of each of these ops, with each option that suits it."""
    from tests.test_spec_ops import ENTRIES

    outputs = {name: [] for name in names}

    def run(op, *operands):
        inputs = [bound_input(b, as_literal(x)) for x in operands]
        others = [replace(op, **{f: word}) for f in op.attributes for word in options(type(op), f)]
        for variant in dict.fromkeys([op, *others]):
            with suppress(sp.errors.ProgramBuildError.Metadata):
                values = b.add_op(variant, *inputs)
                outputs[name] += map(snp.abs, values) if op.name in SIGN_IS_FREE else values

    for name in names:
        scope = {"np": np, "sp": sp, "ops": sp.ops, "run": run, "build": build}
        for example in doctest.DocTestParser().get_examples(ENTRIES[name].replace("```", "\n")):
            with b.located(sp.Location(name, example.lineno)):
                exec(example.source, scope)
    return outputs


doubled = jax.custom_batching.custom_vmap(lambda x: x * 2)
doubled.def_vmap(lambda size, batched, x: (x + x, True))
rounded = sp.custom_jvp(lambda x: sp.numpy.round(x))
rounded.defjvp(lambda xs, dxs: (rounded(*xs), 2 * dxs[0]))


def add_features(b):
    """Adds every kind of dtype, attribute and declaration, and gives the results."""
    outputs = [bound_input(b, np.arange(3).astype(dtype.storage)) for dtype in BY_NAME.values()]
    x = b.input("x", sp.f32[sp.dim("n", max=9), 3])
    b.bind(x, np.arange(12, dtype=np.float32).reshape(4, 3) / 16)
    b.bind(b.input("sized", sp.u8["m"]), [1, 2])
    for relation in ("==", ">="):
        b.add_op(sp.ops.Require("m", relation, 2))
    for kind in ("fft", "ifft"):
        outputs += b.add_op(sp.ops.Fft(kind, (3,)), bound_input(b, np.complex64([1, 2j, 3])))
    outputs.append(b.input("external", sp.DType.external(sp.u8, identity="test.byte.v1")[2]))
    b.bind(outputs[-1], np.array([3, 4], np.uint8))
    with b, sp.scope("outer"):
        halved = sp.function(lambda x, *, by: x[x > 0.2] / by, name="halved")
        outputs += [
            halved(halved(x, by=2), by=2),
            sp.scan(lambda c, y: (c + y, c), x[0], x, unroll=2),
        ]
        outputs.append(sp.grad(lambda x: rounded(x).sum() ** 2)(x) + rounded(x))
        outputs += b.import_program(sp.from_jax(doubled, sp.f32[3]), inputs={"x": x[0]})
        outputs.append(b.input("statistic", sp.f32[()]))
        b.bind(outputs[-1], 2, weight=False)
    outputs += b.add_op(Tag(tuple(ATTRIBUTES)), x)
    return [outputs, None, b.add_op(Spread(), x), b.import_program(model(), inputs={"x": x})]


def bound_input(b, array):
    value = b.input(f"in{len(b._table.inputs)}", type_of(array))
    b.bind(value, array)
    return value


def finished(program):
    """The program with relative locations, and with two inputs in one nested argument."""
    spec = sp.ProgramSpec.from_program(program)
    nest = [NestSpec(kind="dict", keys=['"a"', '"b"']), *[NestSpec(kind="leaf")] * 2]
    spec.parameters = [ParameterSpec(name="pair", nest=nest, inputs=["x", "sized"])]
    for block in (spec, *spec.bodies):
        for operation in block.operations:
            operation.location.file = operation.location.file.removeprefix(f"{ROOT}/")
    return spec.freeze(program.bindings, extensions=EXTENSIONS)


def write_forms(program, name):
    """Writes the program as text and as JSON, and its fingerprint."""
    forms = {
        "txt": program.to_text(locations=True),
        "json": sp.ProgramSpec.from_program(program).model_dump_json(),
        "fingerprint": program.fingerprint,
    }
    for suffix, text in forms.items():
        with (STORED / f"{name}.{suffix}").open("xb") as file:
            file.write(f"{text}\n".encode())


def main(name):
    b = sp.Builder(name)
    examples = add_examples(b, sorted(CORE_OPS.keys() & {entry[0] for entry in unstored()}))
    program = finished(b.freeze({"ops": examples, "features": add_features(b)}))
    with (STORED / f"{name}.npz").open("xb") as file:
        np.savez_compressed(file, *results(program))
    sp.save(program, STORED / f"{name}.semprog")
    write_forms(program, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
