"""What a running program tells the preloaded library. Without that library, all of this does nothing."""

from __future__ import annotations

import ctypes
import dis
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from types import CodeType
from typing import Any, TypeVar, cast, overload

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _preloaded(name: str) -> Callable[..., None] | None:
    function = getattr(ctypes.CDLL(None), name, None)
    if function is not None:
        function.restype = None
    return function


_end_step = _preloaded("gputap_preload_step")
_expect_steps = _preloaded("gputap_preload_expect_steps")
_change_depth = _preloaded("gputap_preload_watch")


def step() -> None:
    """Ends the current step. Steps count from 0."""
    if _end_step:
        _end_step()


class _Block:
    def __enter__(self) -> None:
        if _change_depth:
            _change_depth(1)

    def __exit__(self, *exception: object) -> None:
        if _change_depth:
            _change_depth(-1)

    def __call__(self, function: _Function) -> _Function:
        """A generator is inside the block only while it works on its next value, since its consumer runs in between."""

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            resume, given = inner.send, None
            while True:
                try:
                    with self:
                        value = resume(given)
                except StopIteration as end:
                    return end.value
                try:
                    resume, given = inner.send, (yield value)
                except BaseException as error:
                    resume, given = inner.throw, error

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner = function(*args, **kwargs)
            resume, given = inner.asend, None
            while True:
                try:
                    with self:
                        value = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = inner.asend, (yield value)
                except BaseException as error:
                    resume, given = inner.athrow, error

        wrapper: Callable[..., Any] = plain
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(_Function, functools.wraps(function)(wrapper))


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


def announce_uses() -> None:
    """Tells what the code that is importing us will call, since that bears on the launches ahead of the first call."""
    frame = inspect.currentframe() if _change_depth else None
    importers = []
    while frame:
        if frame.f_globals.get("__package__") != __package__:
            importers.append(frame.f_code)
        frame = frame.f_back
    if _change_depth and any(_uses(code, "watch") for code in importers):
        _change_depth(0)
    if _expect_steps and any(_uses(code, "step") for code in importers):
        _expect_steps()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _uses(code: CodeType, function: str) -> bool:
    """Whether it has this function of ours under any name, as opposed to another package's."""
    parts = list(_nested(code))
    if not any(function in part.co_names for part in parts):
        return False
    ours, owners = {"gputap"}, set()
    module, imports_all, loads_function = None, False, False
    for part in parts:
        instructions = [each for each in dis.get_instructions(part) if each.opname != "EXTENDED_ARG"]
        for this, following in zip(instructions, instructions[1:]):
            if this.opname == "IMPORT_NAME":
                module = this.argval
                if module == "gputap" and following.opname.startswith("STORE_"):
                    ours.add(_names(following)[0])
                # Since Python 3.12, a star is a call of one of the interpreter's own functions.
                imports_all |= module == "gputap" and "IMPORT_STAR" in following.opname + following.argrepr
            elif this.opname == "IMPORT_FROM" and (module, this.argval) == ("gputap", function):
                return True
            elif this.opname in ("LOAD_NAME", "LOAD_GLOBAL") and this.argval == function:
                loads_function = True
            elif following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval == function:
                owners.add(_names(this)[-1])
    return bool(ours & owners) or (imports_all and loads_function)


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    """Since Python 3.13, one instruction can handle two variables."""
    value = instruction.argval
    return tuple(map(str, value if isinstance(value, tuple) and value else [value]))
