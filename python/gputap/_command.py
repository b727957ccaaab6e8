"""Runs are read by the gputap command, so that there is one reader of their format."""

from __future__ import annotations

import importlib.metadata
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any


class Error(Exception):
    """A run or a dump cannot be read."""


def _executable() -> str:
    """The wheel's own command, which need not be on PATH."""
    installed = (file for wheel in importlib.metadata.distributions(name="gputap") for file in wheel.files or [])
    return next((str(file.locate()) for file in installed if file.match("bin/gputap")), "gputap")


def rows(*args: str, statuses: tuple[int, ...] = (0,)) -> Iterator[dict[str, Any]]:
    """The JSON lines of a command. What it says about gaps in the run goes to stderr."""
    with tempfile.TemporaryFile() as messages:
        try:
            command = subprocess.Popen([_executable(), *args, "--json"], stdout=subprocess.PIPE, stderr=messages)
        except OSError as error:
            raise Error(f"cannot run the gputap command: {error}") from error
        with command:
            yield from map(json.loads, command.stdout or [])
        messages.seek(0)
        said = messages.read().decode(errors="replace")
    if command.returncode not in statuses:
        raise Error(said.strip().removeprefix("[gputap] "))
    sys.stderr.write(said)


def verdict(*args: str) -> dict[str, Any]:
    """The JSON object of a command whose exit status is its verdict."""
    try:
        done = subprocess.run([_executable(), *args, "--json"], capture_output=True, check=False)
    except OSError as error:
        raise Error(f"cannot run the gputap command: {error}") from error
    if not done.stdout:
        raise Error(done.stderr.decode(errors="replace").strip().removeprefix("[gputap] "))
    fields: dict[str, Any] = json.loads(done.stdout)
    return fields
