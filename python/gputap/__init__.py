"""Marks the steps and the scope of a running program, and loads the dumps of a run as NumPy arrays.

with gputap.watch():
    loss = model(batch)
gputap.step()

for launch in gputap.Run("run").launches():
    for dump in launch.dumps:
        print(launch.step, launch.module, dump.tensor, dump.load().max())
"""

import importlib
from typing import TYPE_CHECKING

from ._live import announce_uses, step, watch

if TYPE_CHECKING:
    from ._arrays import load
    from ._command import Error
    from ._run import Answer, Dump, Launch, Run

__all__ = ["Answer", "Dump", "Error", "Launch", "Run", "load", "step", "watch"]

# The readers need NumPy, which a program that only marks its steps should neither need nor load.
_READERS = {"load": "_arrays", "Error": "_command", "Answer": "_run", "Dump": "_run", "Launch": "_run", "Run": "_run"}


def __getattr__(name: str) -> object:
    if name not in _READERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_READERS[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


announce_uses()
