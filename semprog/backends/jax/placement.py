"""Where a program's inputs live: JAX's default device, a chosen one, or the shards of a mesh."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from semprog import ops
from semprog.backends.jax import reports
from semprog.errors import LoweringError
from semprog.errors.argument import require_type
from semprog.ir.block import Block
from semprog.ir.builder import copied
from semprog.ir.copying import Copy
from semprog.ir.foreign import held
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.types.dims import substitute


@dataclass(frozen=True)
class Placement:
    """A sharding for each input, or None to leave all to JAX."""

    inputs: tuple[Any, ...] | None = None
    outputs: Any = None

    @classmethod
    def of(
        cls, program: Program, device: Any, mesh: Any, shardings: Mapping[str, Any] | None
    ) -> Placement:
        """Checks the options of `sp.lower`."""
        if device is not None:
            if mesh is not None or shardings is not None:
                raise LoweringError.InvalidPlacement("the program", "give a device or a mesh")
            one = jax.sharding.make_single_device_sharding(
                require_type(device, jax.Device, "device")
            )
            return cls((one,) * len(program.inputs), one)
        if mesh is None:
            if shardings is not None:
                raise LoweringError.InvalidPlacement("the program", "shardings need a mesh")
            return cls()
        # Results with explicit axes, which `jax.make_mesh` gives, are of use only in its context.
        automatic = Mesh(require_type(mesh, Mesh, "mesh").devices, mesh.axis_names)
        specs = dict.fromkeys(block_of(program).inputs, PartitionSpec())
        given = require_type({} if shardings is None else shardings, Mapping, "shardings")
        selected = signature_of(program).selected
        for name, spec in [(x, own) for key, own in given.items() for x in selected(key)]:
            rank = program.input(name).ndim
            if len(require_type(spec, PartitionSpec, f"shardings[{name!r}]")) > rank:
                raise LoweringError.InvalidPlacement(
                    repr(name), f"{spec} is too long for rank {rank}"
                )
            specs[name] = spec
        try:
            placement = cls(tuple(NamedSharding(automatic, spec) for spec in specs.values()))
        except Exception as error:  # JAX has several classes for a spec that misuses the mesh.
            raise LoweringError.InvalidPlacement("the program", str(error)) from error
        placement.check(program, {})
        return placement.in_context()

    def in_context(self) -> Placement:
        """The same, with the types of axes that a like mesh under `jax.set_mesh` has."""
        if not self.inputs or self.outputs is not None:
            return self
        own, current = self.inputs[0].mesh, jax.sharding.get_abstract_mesh()
        if (
            current.shape != own.shape
            or current.manual_axes
            or current.axis_types == own.axis_types
        ):
            return self
        mesh = Mesh(own.devices, own.axis_names, current.axis_types)
        return Placement(tuple(NamedSharding(mesh, sharding.spec) for sharding in self.inputs))

    def without_other_meshes(self, program: Program) -> Program:
        """The program without the shardings that it asks for on other devices than these."""
        if not self.inputs:
            return program
        own = self.inputs[0]

        def is_foreign(node: Node) -> bool:
            sharding = held(node.op.sharding) if isinstance(node.op, ops.Hint) else None
            if sharding is not None and isinstance(sharding.mesh, Mesh):
                return bool(sharding.device_set != own.device_set)
            return sharding is not None and sharding.mesh.size != own.num_devices

        class Dropping(Copy):
            def visit(self, source: Block, index: int, node: Node, xs: Any) -> Sequence[int]:
                return xs if is_foreign(node) else self.emit(source, index, node, xs)

        if not any(map(is_foreign, block_of(program).all_nodes())):
            return program
        reports.shardings_dropped(program)
        return copied(program, Dropping)

    def check(self, program: Program, sizes: Mapping[str, int]) -> None:
        """Each input splits evenly, as far as these sizes tell."""
        for value, sharding in zip(program.inputs, self.inputs or (), strict=False):
            shape = tuple(substitute(extent, sizes) for extent in value.shape)
            try:
                sharding.shard_shape(tuple(e if isinstance(e, int) else 0 for e in shape))
            except ValueError as error:
                reason = f"{sharding.spec} does not divide its shape {shape} evenly"
                raise LoweringError.InvalidPlacement(f"input {value.name!r}", reason) from error

    def with_scalars(self) -> Placement:
        """The same, with one more small input that every device gets whole."""
        if not self.inputs:
            return Placement()
        whole = self.outputs or NamedSharding(self.inputs[0].mesh, PartitionSpec())
        return Placement((*self.inputs, whole), self.outputs)

    def jit_options(self) -> dict[str, Any]:
        if self.inputs is None:
            return {}
        outputs = {} if self.outputs is None else {"out_shardings": self.outputs}
        return {"in_shardings": self.inputs, **outputs}

    def put(self, position: int, array: Any) -> Any:
        """An array on the devices of an input. Each device reads only its own shard."""
        if self.inputs is None:
            return jax.device_put(array)
        sharding = self.inputs[position]
        if isinstance(array, np.ndarray):
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
        return jax.device_put(array, sharding)
