"""What a running program tells the preloaded library. Without that library, all of this does nothing."""

from __future__ import annotations

import ctypes
import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator
from types import CodeType
from typing import Any, TypeVar, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _preloaded(name: str) -> Callable[..., None] | None:
    function = getattr(ctypes.CDLL(None), name, None)
    if function is not None:
        function.restype = None
    return function


_end_step = _preloaded("gputap_preload_step")
_change_depth = _preloaded("gputap_preload_watch")


def step() -> None:
    """Ends the current step. Steps count from 0."""
    if _end_step:
        _end_step()


class _Block(ContextDecorator):
    def __enter__(self) -> None:
        if _change_depth:
            _change_depth(1)

    def __exit__(self, *exception: object) -> None:
        if _change_depth:
            _change_depth(-1)


@overload
def watch() -> _Block: ...
@overload
def watch(function: _Function, /) -> _Function: ...
def watch(function: _Function | None = None, /) -> _Block | _Function:
    """Limits dumps, hashes and checks to the launches inside a `with` block, or inside a decorated function."""
    if function is None:
        return _Block()
    if not callable(function):
        raise TypeError(f"gputap.watch takes a function or nothing, not {function!r}")
    return _Block()(function)


def close_scope_if_watched() -> None:
    """Leaves out the launches ahead of the first block, if the code that is importing us has such a block."""
    frame = inspect.currentframe() if _change_depth else None
    importers = []
    while frame:
        if frame.f_globals.get("__package__") != __package__:
            importers.append(frame.f_code)
        frame = frame.f_back
    if _change_depth and any(map(_uses_watch, importers)):
        _change_depth(0)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _uses_watch(code: CodeType) -> bool:
    """Whether it has our `watch` under any name, as opposed to another package's."""
    parts = list(_nested(code))
    if not any("watch" in part.co_names for part in parts):
        return False
    ours, owners = {"gputap"}, set()
    module, imports_all, loads_watch = None, False, False
    for part in parts:
        instructions = [each for each in dis.get_instructions(part) if each.opname != "EXTENDED_ARG"]
        for this, following in zip(instructions, instructions[1:]):
            if this.opname == "IMPORT_NAME":
                module = this.argval
                if module == "gputap" and following.opname.startswith("STORE_"):
                    ours.add(_names(following)[0])
                # Since Python 3.12, a star is a call of one of the interpreter's own functions.
                imports_all |= module == "gputap" and "IMPORT_STAR" in following.opname + following.argrepr
            elif this.opname == "IMPORT_FROM" and (module, this.argval) == ("gputap", "watch"):
                return True
            elif this.opname in ("LOAD_NAME", "LOAD_GLOBAL") and this.argval == "watch":
                loads_watch = True
            elif following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval == "watch":
                owners.add(_names(this)[-1])
    return bool(ours & owners) or (imports_all and loads_watch)


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    """Since Python 3.13, one instruction can handle two variables."""
    value = instruction.argval
    return tuple(map(str, value if isinstance(value, tuple) and value else [value]))
