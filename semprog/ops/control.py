"""Ops that run bodies: branches, loops, and a computation with a derivative of its own."""

import dataclasses
from typing import Any, ClassVar, Self

from semprog.errors import InferenceError
from semprog.ir.bodies import RegionOp, agree, output_types
from semprog.ir.call import Call
from semprog.ir.constraints import Constraints
from semprog.ir.op import Inferred, added, with_attributes
from semprog.ir.traits import Flow
from semprog.types import DType, Extent, TensorType
from semprog.types.dtypes import bool_, i32

__all__ = ["Call", "Cond", "CustomDerivative", "Scan", "Switch", "While"]


ALL_STEPS = 2**31 - 1
"""The `unroll` of a scan that is to be unrolled whole."""


def _require_operands(c: Constraints, types: tuple[TensorType, ...], least: int) -> None:
    c.attribute("C1", len(types) >= least, f"it needs {least} operands, but has {len(types)}")


class Branch(RegionOp, abstract=True):
    """Runs the one body that its first operand selects."""

    _selector: ClassVar[DType]

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        _require_operands(c, types, 1)
        c.attribute("C1", len(self.bodies) >= 1, "it needs a body")
        c.type("C2", "the selector", types[0], self._selector[()])
        self._check_bodies(c, "C3", types[1:])
        results = output_types(self.bodies[0])
        for body in self.bodies[1:]:
            agree(c, "C4", "the results of the branches", results, output_types(body))
        return results

    @property
    def _flow(self) -> Flow:
        return Flow(0)


class Cond(Branch):
    """Runs its first body if the predicate is true, and its second if not."""

    _selector = bool_

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        c.attribute("C1", len(self.bodies) == 2, "it needs two bodies")
        return super()._infer(c, *types)


class Switch(Branch):
    """Runs the body at an index, which is clamped."""

    _selector = i32


def chosen_body(op: Branch, selector: int) -> int:
    """The position of the body that runs for this selector."""
    if isinstance(op, Cond):
        return 0 if selector else 1
    return min(max(int(selector), 0), len(op.bodies) - 1)


class While(RegionOp):
    """Applies its second body to the carry for as long as its first body gives true."""

    @property
    def _flow(self) -> Flow:
        carried = len(output_types(self.bodies[-1]))
        return Flow(carried, carried, tests=1)

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        c.attribute("C1", len(self.bodies) == 2, "it needs two bodies")
        self._check_bodies(c, "C2", types)
        test, step = map(output_types, self.bodies)
        agree(c, "C3", "a predicate and the condition's result", [bool_[()]], test)
        agree(c, "C4", "the carry and the body's result", types[: len(step)], step)
        return types[: len(step)]


class Scan(RegionOp):
    """Applies its body to a carry and to each slice of some tensors, and stacks what it gives."""

    length: Extent
    carry_count: int
    scanned_count: int
    reverse: bool = False
    unroll: int = added(default=1)
    """How many steps a compiler should put in one trip of its loop."""

    @property
    def _flow(self) -> Flow:
        carried, sliced = self.carry_count, self.scanned_count
        return Flow(carried + sliced, carried, sliced, self.length, self.reverse)

    def _with_counts(self, carried: int, sliced: int) -> Self:
        return with_attributes(self, {"carry_count": carried, "scanned_count": sliced})

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        c.attribute("C1", len(self.bodies) == 1, "it needs one body")
        c.attribute("C1", min(self.carry_count, self.scanned_count) >= 0, "a count is negative")
        c.attribute("C1", self.unroll >= 1, "unroll must be at least 1")
        _require_operands(c, types, self._flow.parameters)
        c.extents("C2", [self.length])
        carry, slices = types[: self.carry_count], []
        for x in types[self.carry_count : self._flow.parameters]:
            if x.ndim == 0:
                c.fail("C2", InferenceError.RankMismatch("a scanned operand", "at least 1", 0))
            c.relation("C2", x.shape[0], "==", self.length, "scanned operands must be equally long")
            slices.append(TensorType(x.dtype, x.shape[1:]))
        self._check_bodies(c, "C3", [*carry, *slices, *types[self._flow.parameters :]])
        results = output_types(self.bodies[0])
        agree(c, "C4", "the carry and the body's result", carry, results[: len(carry)])
        stacked = [TensorType(y.dtype, (self.length, *y.shape)) for y in results[len(carry) :]]
        return [*carry, *stacked]


class CustomDerivative(RegionOp):
    """Runs its body, but is differentiated or batched by a rule of its own.

    The rule holds only for this body, so passes leave the body alone. Without the rule, as after
    `with_bodies` or `sp.parse`, what would need it is refused.
    """

    label: str
    sizes: tuple[Extent, ...] = ()
    """What the dimensions that the rule was traced with have become."""
    rule: object = dataclasses.field(default=None, compare=False)
    batching: bool = added(default=False)
    """Whether the rule is for batching, so that the derivative is the body's."""

    @property
    def _flow(self) -> Flow:
        return super()._flow._replace(sealed=True)

    def with_bodies(self, *bodies: Any) -> Self:
        return with_attributes(super().with_bodies(*bodies), {"rule": None})

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        c.attribute("C1", len(self.bodies) == 1, "it needs one body")
        self._check_bodies(c, "C2", types)
        return output_types(self.bodies[0])
