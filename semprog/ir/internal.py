"""How the rest of semprog gets from a public object to the representation behind it.

A builder fills a `Table`. A program is a `Block` of operations, and the `Signature` by which it is
called. An operation's `Node` holds what inference found. What an op knows is in `facts`.
"""

from __future__ import annotations

from semprog.errors.location import Loc
from semprog.ir.block import Block
from semprog.ir.builder import Builder
from semprog.ir.calling import Signature
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.ir.table import Table
from semprog.ir.value import Operation, Value


def block_of(program: Program) -> Block:
    return program._block


def signature_of(program: Program) -> Signature:
    return program._signature


def table_of(owner: Builder | Value | Operation) -> Table:
    return owner._table


def index_of(view: Value | Operation) -> int:
    return view._index


def node_of(operation: Operation) -> Node:
    return operation._node


def loc_of(operation: Operation) -> Loc:
    return operation._loc
