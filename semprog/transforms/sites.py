"""What a rule that is a plain function sees, and can do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from semprog._threads import cached_property
from semprog.errors import ArgumentError, ProgramBuildError, ProgramQueryError
from semprog.errors.argument import checked_call, require_type
from semprog.ir import Builder, Op, Operation, Value
from semprog.ir.arrays import as_literal, immutable
from semprog.ir.facts import flow_of
from semprog.ir.internal import index_of, table_of
from semprog.ir.table import Binding, require_same
from semprog.ir.transaction import Transaction
from semprog.transforms.passes import Row

if TYPE_CHECKING:
    from semprog.transforms.rewriter import Rewriter


class Site:
    """One operation of the source, as a rule sees it."""

    op: Op
    """The operation's op."""
    operands: tuple[Value, ...]
    """What its operands have become in the destination."""
    builder: Builder
    """The destination, which is current."""

    def __init__(self, row: Row, driver: Rewriter, release: Callable[[], object]) -> None:
        self._row, self._driver, self._frame, self._release = row, driver, driver.frame, release
        self.op, self.builder, self.operands = row.op, driver.ctx.builder, row.values

    @cached_property
    def operation(self) -> Operation:
        """The source's operation."""
        return self._row.source.operation(self._row.index)

    @property
    def scope(self) -> str:
        """The operation's scope along its whole call path."""
        self._driver.read_path()
        return self._frame.scope_of(self._row.index)

    @checked_call
    def users(self, value: Value) -> tuple[Operation, ...]:
        """The source's operations that read a value of the source, or what it has become."""
        found = self._frame.find(*self._own(value))
        if found is None:
            return ()
        source = found[0].source
        return tuple(map(source.operation, source.users(found[1])))

    @checked_call
    def binding(self, value: Value) -> str | None:
        """The name of the bound input that a value is, or None.

        It is seen through bodies, a scan's slicing, transposes, reshapes and converts.
        """
        self._driver.read_path()
        name, _ = self._frame.trace(*self._own(value))
        is_unbound = name in self._driver.unbound
        return None if is_unbound else name

    @checked_call
    def add_binding(
        self, name: str, array: Any, *, like: Value | None = None, weight: bool | None = None
    ) -> Value:
        """Adds a bound input to the program, and gives its value here.

        If `like` is a slice that a scan takes, `array` has a row for each step.
        """
        self._driver.read_path()
        table = self._driver.table
        if not require_type(name, str, "name"):
            raise ArgumentError.InvalidValue("name", "a nonempty string", "''")
        if name in self._driver.inputs:
            raise ProgramBuildError.DuplicateInput(name)
        scans = [] if like is None else self._frame.trace(*self._own(like))[1]
        require_type(weight, bool | None, "weight")
        binding, own, stacks = Binding(immutable(as_literal(array)), weight, table.here()), name, []
        for frame in scans:
            assert frame.outer is not None
            steps, shape = (
                flow_of(frame.outer.source.nodes[frame.owner].op).steps,
                binding.array.shape,
            )
            if shape[:1] != (steps,) or not steps:
                expected = f"an array with a row for each of {steps} steps"
                raise ArgumentError.InvalidValue("array", expected, f"of shape {shape}")
            whole, own = (own, binding), f"{own}[]"
            require_same(name, frame.stacks.get(own, whole)[1], binding)
            stacks.append((frame, own, whole))
            binding = binding._replace(array=binding.array[0, ...])
        with Transaction(table):
            index = table.bound_input(own, binding)
            table.journal.assign(self._frame.added, index, name)
        for frame, row, whole in stacks:
            frame.stacks[row] = whole
        return table.value(index)

    @checked_call
    def copy(self, *operands: Value) -> tuple[Value, ...]:
        """Adds the operation itself, on these operands or else its own, and gives its results."""
        table = self._driver.table
        indices = tuple(map(table.require_own, operands or self.operands))
        if len(indices) != len(self.operands) and self.op.bodies:
            raise ProgramBuildError.Arity(len(self.operands), len(indices), op=self.op.name)
        with Transaction(table):
            return tuple(map(table.value, self._row.copy(indices)))

    @checked_call
    def release(self) -> None:
        """Gives up the operation's effects, if the rule goes on to replace it."""
        self._release()

    def _own(self, value: Value) -> tuple[Any, int]:
        """A value's table and index. An operand is taken back to the source's own."""
        table, row = table_of(require_type(value, Value, "value")), self._row
        if table is self._frame.table and index_of(value) in row.operands:
            return row.source.table, row.source.operands[row.index][
                row.operands.index(index_of(value))
            ]
        if all(table not in (f.table, f.source.table) for f in self._frame.enclosing()):
            raise ProgramQueryError.ForeignValue(value=repr(value), program=self.builder.name)
        return table, index_of(value)
