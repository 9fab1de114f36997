"""A program as plain, editable data, with a JSON Schema. It is unchecked until it is used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Literal, Self

from numpy.typing import ArrayLike
from pydantic import Field, StrictInt

from semprog.errors import (
    ArgumentError,
    Location,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
)
from semprog.errors.argument import checked_call, require_type
from semprog.errors.location import Loc, Scoped, caller_loc, resolve, with_scope
from semprog.formats.assembly import assemble
from semprog.formats.coding import (
    Decoder,
    Fields,
    encode_header,
    encode_outline,
    encode_step,
    format_version,
)
from semprog.formats.description import BlockDescription, describe_program
from semprog.formats.extensions import Extension, Extensions
from semprog.formats.records import InputSpec, LocationSpec, Outline, Record, StepSpec, Versioned
from semprog.ir import Builder, Program, Value
from semprog.ir.attributes import write_array
from semprog.ir.program import as_program


class OperationSpec(StepSpec):
    """An operation. Values are numbered within their block: the inputs, and then each result."""

    operands: list[StrictInt] = Field(default_factory=list)
    results: list[StrictInt] = Field(default_factory=list)
    location: LocationSpec | None = None
    scope: str | None = None


class BlockSpec(Versioned):
    """The inputs, operations and outputs of a program or of a body."""

    inputs: list[InputSpec] = Field(default_factory=list)
    operations: list[OperationSpec] = Field(default_factory=list)
    outputs: list[StrictInt]
    own_bounds: dict[str, StrictInt] | None = None
    """In a function, its own bounds, if they are not the program's."""


class BindingSpec(Record):
    """An input's default, which is kept outside the spec."""

    input: StrictInt
    """The input's value number."""
    tensor: str
    """The array's key among the tensors given to `freeze`."""


class ProgramSpec(BlockSpec, Outline):
    """A program as data. `freeze` and `import_into` check it as a builder would."""

    version: Literal[1, 2] = 1
    bodies: list[BlockSpec] = Field(default_factory=list)
    bindings: list[BindingSpec] = Field(default_factory=list)

    @classmethod
    @checked_call
    def from_program(cls, program: Program) -> Self:
        """The spec of a program. Each binding's `tensor` is its key in `program.bindings`."""
        description = describe_program(as_program(program))
        bodies: dict[BlockDescription, tuple[int, Fields]] = {}
        main, inputs = _encode(description.main, description.main, bodies), description.main.inputs
        bindings = [{"input": i, "tensor": inputs[i].name} for i, _ in description.bindings]
        outline = encode_outline(description)
        return cls.model_validate(
            {
                **outline,
                **main,
                "version": format_version(description),
                "bodies": [fields for _, fields in bodies.values()],
                "bindings": bindings,
            }
        )

    @checked_call
    def freeze(
        self,
        tensors: Mapping[str, ArrayLike] | None = None,
        *,
        extensions: Iterable[Extension] = (),
    ) -> Program:
        """The program, with its bindings taken from `tensors`. With None, no input is bound."""
        spec, known = self.model_validate(self), Extensions(extensions)
        require_type(tensors, Mapping | None, "tensors")
        decoder = Decoder(spec, known)
        try:
            for body in spec.bodies:
                decoder.add_body(_decode(body, decoder))
            main = _decode(spec, decoder)
        except ProgramStructuralError as error:
            raise ProgramFinishError.StructuralValidation(error) from error
        bindings = [(b.input, _tensor(tensors, b.tensor)) for b in spec.bindings]
        return assemble(decoder.description(main, bindings), known)

    @checked_call
    def import_into(
        self, builder: Builder, *, extensions: Iterable[Extension] = ()
    ) -> tuple[Value, ...]:
        """Adds the inputs and operations to a builder, all or nothing, and gives the outputs."""
        require_type(builder, Builder, "builder")
        try:
            program = self.freeze(extensions=extensions)
        except ProgramFinishError.StructuralValidation as error:
            raise ProgramBuildError.InvalidImport(error.source) from error.source
        return builder.import_program(program)


def _tensor(tensors: Mapping[str, ArrayLike] | None, key: str) -> ArrayLike | None:
    if tensors is not None and key not in tensors:
        raise ArgumentError.InvalidValue("tensors", "complete", f"without the binding {key!r}")
    return None if tensors is None else tensors[key]


def _encode(
    block: BlockDescription,
    main: BlockDescription,
    bodies: dict[BlockDescription, tuple[int, Fields]],
) -> Fields:
    def store(body: BlockDescription) -> int:
        if body not in bodies:
            fields = _encode(body, main, bodies)
            bodies[body] = len(bodies), fields
        return bodies[body][0]

    operations, first = [], len(block.inputs)
    for step, operands, location in zip(block.steps, block.operands, block.locations, strict=True):
        results = range(first, first := first + step.result_count)
        own: Fields = {
            "operands": operands,
            "results": results,
            "location": location and asdict(resolve(location)),
        }
        own |= {"scope": location.scope} if isinstance(location, Scoped) else {}
        operations.append(encode_step(step, write_array, store) | own)
    return {**encode_header(block, main), "operations": operations, "outputs": block.outputs}


def _decode(block: BlockSpec, decoder: Decoder) -> BlockDescription:
    _verify_results(block)
    operations = block.operations
    bounded = decoder.enter(block.own_bounds)
    return BlockDescription(
        decoder.inputs(block.inputs),
        [decoder.step(operation, len(operation.results)) for operation in operations],
        [operation.operands for operation in operations],
        list(map(_location, operations)),
        block.outputs,
        bounded=bounded,
    )


def _location(operation: OperationSpec) -> Loc | None:
    place = Location(**dict(operation.location)) if operation.location else None
    return with_scope(place or caller_loc(), operation.scope) if operation.scope else place


def _verify_results(block: BlockSpec) -> None:
    """The results count up from the inputs."""
    results = [(i, value) for i, op in enumerate(block.operations) for value in op.results]
    for expected, (index, value) in enumerate(results, len(block.inputs)):
        if value != expected:
            user = f"operation {index}"
            if not 0 <= value < len(block.inputs) + len(results):
                raise ProgramStructuralError.InvalidValueReference(user=user, value=value)
            fault = f"defines value {value} in place of {expected}"
            raise ProgramStructuralError.InvalidSsaOrder(user=user, fault=fault)
