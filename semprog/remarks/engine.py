"""Gathers remarks, filters them and delivers them to sinks."""

from __future__ import annotations

import itertools
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from sys import _getframe
from typing import TYPE_CHECKING, Any

from semprog.errors import ArgumentError, FileError, Location, RemarkError
from semprog.errors.argument import as_path, checked_call, require_type
from semprog.errors.base import describe
from semprog.errors.location import caller_loc, resolve, user_frame
from semprog.remarks.record import Level, Remark, RemarkKind, RemarkWarning
from semprog.remarks.writers import Format, write_bitstream, write_yaml

if TYPE_CHECKING:
    from semprog.ir import Operation


class Policy(Enum):
    """When remarks are delivered."""

    ALL = "all"
    """Each one, at once."""
    FINAL = "final"
    """At the end, and only the last for each location, name, full category and kind."""


_ENGINE: ContextVar[Engine | None] = ContextVar("semprog remarks", default=None)
_IDS = itertools.count(1)


class Engine:
    """What `collect` gives."""

    records: list[Remark]
    """The remarks delivered so far."""

    def __init__(
        self,
        filters: Mapping[RemarkKind, list[re.Pattern[str]]],
        policy: Policy,
        sinks: list[Callable[[Remark], object]],
    ) -> None:
        self.records = []
        self._filters, self._policy, self._sinks = filters, policy, sinks
        self._held: dict[object, Remark] = {}
        self._keys: dict[int, object] = {}
        """Where each id is held; a remark that replaces another takes over its relations."""
        self._open = True

    def _wants(self, kind: RemarkKind, category: str) -> bool:
        unfiltered = not any(self._filters.values())
        return self._open and (
            unfiltered or any(p.fullmatch(category) for p in self._filters[kind])
        )

    def _receive(self, remark: Remark) -> None:
        if self._policy is Policy.ALL:
            self._deliver(remark)
        else:
            key = (remark.location, remark.name, remark.full_category, remark.kind)
            self._held[key], self._keys[remark.id] = remark, key

    def _deliver(self, remark: Remark) -> None:
        self.records.append(remark)
        for sink in self._sinks:
            try:
                sink(remark)
            except Exception:
                logging.getLogger("semprog.remarks").exception("a sink failed on %s", remark)

    def _finish(self) -> None:
        """Delivers what was held back: in id order, with related remarks after their parent."""
        self._open = False
        latest_first = sorted(self._held, key=lambda key: self._held[key].id)[::-1]
        children: dict[object, list[object]] = {}
        for key in latest_first:
            parents = (self._keys.get(id, key) for id in self._held[key].related)
            children.setdefault(next((p for p in parents if p != key), None), []).append(key)
        pending = latest_first + children.get(None, [])  # The roots come first, and cycles last.
        while pending:
            if (key := pending.pop()) in self._held:
                self._deliver(self._held.pop(key))
                pending += children.get(key, [])


def _compile(option: str, pattern: str | None) -> list[re.Pattern[str]]:
    if pattern is None:
        return []
    try:
        return [re.compile(require_type(pattern, str, option))]
    except re.error as error:
        raise RemarkError.InvalidFilter(option, pattern, error) from error


@checked_call
@contextmanager
def collect(
    *,
    all_filter: str | None = None,
    passed_filter: str | None = None,
    missed_filter: str | None = None,
    failed_filter: str | None = None,
    analysis_filter: str | None = None,
    policy: Policy = Policy.ALL,
    callback: Callable[[Remark], object] | None = None,
    logger: logging.Logger | None = None,
    output_file: str | os.PathLike[str] | None = None,
    format: Format = Format.YAML,
    bitstream_version: int = 0,
) -> Iterator[Engine]:
    """Collects the remarks that this thread or task makes within the block.

    A filter is a regular expression that must match a whole category. With none, all are kept.
    Kept remarks go to the engine's `records`, to `callback`, to `logger` (by default the one named
    `semprog.remarks.stream`) and to `output_file`.
    """
    shared = _compile("all_filter", all_filter)
    filters = {
        RemarkKind.PASSED: shared + _compile("passed_filter", passed_filter),
        RemarkKind.MISSED: shared + _compile("missed_filter", missed_filter),
        RemarkKind.FAILURE: shared + _compile("failed_filter", failed_filter),
        RemarkKind.ANALYSIS: shared + _compile("analysis_filter", analysis_filter),
    }
    require_type(format, Format, "format")
    if bitstream_version not in (0, 1):
        raise ArgumentError.InvalidValue("bitstream_version", "0 or 1", repr(bitstream_version))
    log = _LOG if logger is None else require_type(logger, logging.Logger, "logger")
    sinks: list[Callable[[Remark], object]] = [lambda r: log.log(r.level, "%s", r)]
    if callback is not None:
        sinks.append(require_type(callback, Callable, "callback"))
    require_type(policy, Policy, "policy")
    with _file_sinks(output_file, format, bitstream_version) as file_sinks:
        engine = Engine(filters, policy, [*file_sinks, *sinks])
        token = _ENGINE.set(engine)
        try:
            yield engine
        finally:
            _ENGINE.reset(token)
            engine._finish()  # noqa: SLF001


_LOG = logging.getLogger("semprog.remarks.stream")
_LOG.addHandler(logging.NullHandler())


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError.Unwritable(name, error) from error


@contextmanager
def _file_sinks(
    path: str | os.PathLike[str] | None, format: Format, version: int
) -> Iterator[list[Callable[[Remark], object]]]:
    """Opens the file at once, so that a bad path fails before any work is done.

    YAML is written as it comes. A bitstream has one table of strings, so it waits for the end.
    """
    if path is None:
        yield []
        return
    name = as_path(path, "output_file")
    with _writing(name):
        file = open(name, "wb")  # noqa: SIM115
    held: list[Remark] = []

    def stream(remark: Remark) -> None:
        file.write(write_yaml(remark))
        file.flush()

    try:
        yield [stream if format is Format.YAML else held.append]
    finally:
        with _writing(name), file:
            if format is Format.BITSTREAM:
                file.write(write_bitstream(held, version))


@checked_call
def enabled(kind: RemarkKind, category: str) -> bool:
    """Whether such a remark would be kept. Ask before preparing a costly one."""
    engine = _ENGINE.get()
    return engine is not None and engine._wants(kind, category)  # noqa: SLF001


@contextmanager
def silenced() -> Iterator[None]:
    """Keeps the remarks of trial runs from the user's engine."""
    token = _ENGINE.set(None)
    try:
        yield
    finally:
        _ENGINE.reset(token)


def listening() -> bool:
    return _ENGINE.get() is not None


@checked_call
def emit(
    kind: RemarkKind,
    name: str,
    *,
    category: str = "",
    sub_category: str = "",
    function: str = "",
    message: str = "",
    args: Mapping[str, Any] | None = None,
    level: Level = Level.INFO,
    location: Location | None = None,
    operation: Operation | None = None,
    id: int | None = None,
    related: Iterable[Remark | int] = (),
) -> bool:
    """Sends a remark to the innermost engine, and says whether it was kept.

    The location is by default the operation's, or else the caller's. At level `WARNING` or
    `ERROR`, it is also a `RemarkWarning`, whether or not anything collects it. `related` holds the
    remarks that this one follows from, or their ids; see `new_id`.
    """
    texts = {"category": category, "sub_category": sub_category, "function": function}
    for argument, text in {**texts, "name": name, "message": message}.items():
        require_type(text, str, argument)
    if not name:
        raise ArgumentError.InvalidValue("name", "a nonempty string", "''")
    kept = enabled(require_type(kind, RemarkKind, "kind"), category)
    if not kept and require_type(level, Level, "level") is Level.INFO:
        return False
    if operation is not None and not hasattr(operation, "location"):
        raise ArgumentError.WrongType("operation", "an sp.Operation", describe(operation))
    parents: list[Any] = [getattr(r, "id", r) for r in require_type(related, Iterable, "related")]
    location = location or getattr(operation, "location", None) or resolve(caller_loc())
    remark = Remark(
        kind,
        name,
        location=require_type(location, Location, "location"),
        id=new_id() if id is None else require_type(id, int, "id"),
        message=message,
        args={str(k): v for k, v in require_type(args or {}, Mapping, "args").items()},
        level=require_type(level, Level, "level"),
        related=tuple(require_type(parent, int, "a related remark") for parent in parents),
        operation=operation,
        **texts,
    )
    return publish(remark)


def new_id() -> int:
    """An id for a remark, taken in advance so that others can be `related` to it."""
    return next(_IDS)


def publish(remark: Remark) -> bool:
    """Sends a finished remark on its way."""
    if (kept := enabled(remark.kind, remark.category)) and (engine := _ENGINE.get()):
        engine._receive(remark)  # noqa: SLF001
    if remark.level is not Level.INFO:
        frame, level = _getframe(), 1
        for_user = user_frame(frame)
        while frame is not for_user and frame.f_back is not None:
            frame, level = frame.f_back, level + 1
        warnings.warn(str(remark), RemarkWarning, stacklevel=level)
    return kept
