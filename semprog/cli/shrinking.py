"""Shrinks a program with a shell command as the test."""

from __future__ import annotations

import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from semprog._progress import progress
from semprog.debug.shrinking import Reproducer, smallest
from semprog.ir import Program
from semprog.ir.internal import signature_of


def shrink_by_command(program: Program, given: Mapping[str, Any], command: str) -> Reproducer:
    with tempfile.TemporaryDirectory() as folder, progress("Shrinking") as say:
        path, statuses = Path(folder, "candidate.txt"), list[subprocess.CompletedProcess[bytes]]()

        def fails(candidate: Program, *arguments: Any) -> bool:
            files = map(str, (path, Reproducer(candidate, arguments).save(path)))
            line = f"{command} {shlex.join(files)}"
            statuses.append(subprocess.run(line, shell=True, capture_output=True, check=False))
            if statuses[-1].returncode == 0:
                say(
                    f"Shrinking: {len(candidate.operations)} operations after {len(statuses)} tests"
                )
            return statuses[-1].returncode == 0

        if found := smallest(program, fails, signature_of(program).match((), given)):
            return found
    said = statuses[0].stderr.decode(errors="replace").strip()
    status = f"the test must exit with 0 on the whole program, but gives {statuses[0].returncode}"
    raise click.ClickException(f"{status}: {said}" if said else status)
