"""Reads a dump file into an array."""

from __future__ import annotations

import os
import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._command import Error

_HEADER = struct.Struct("=III")
_STORED = {
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{"f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16"},
    **{"bf16": "u2", "e4m3": "u1", "e5m2": "u1", "c32": "u4"},
}


def load(path: str | os.PathLike[str], type: str | None = None) -> NDArray[Any]:
    """The values of a dump file, shaped (height, width, lanes) without a height or lanes of 1.

    `type` is written as gputap prints it: f32, bf16, u8x4, f32x3p. Without one, the array holds bytes. Types that
    NumPy lacks are widened: bf16 and the 8-bit floats to float32, c32 to complex64.
    """
    match = re.fullmatch(r"([a-z0-9]+?)(?:x(3p|[1-9]\d*))?", (type or "u8").strip().lower())
    if not match or match[1] not in _STORED:
        raise Error(f"unknown type {type!r}; the types are {', '.join(_STORED)}, with x4 or the like for vectors")
    number, padded = match[1], match[2] == "3p"
    stored = np.dtype(_STORED[number])
    lanes = 4 if padded else int(match[2] or 1)

    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise Error(f"{path} is too short for a dump's header")
        width, height, elemsize = _HEADER.unpack(header)
        size = os.fstat(file.fileno()).st_size - _HEADER.size
        if size != width * height * elemsize:
            raise Error(f"{path} has {size} bytes of data, but its header says {width} x {height} x {elemsize}")
        if elemsize > stored.itemsize and elemsize % stored.itemsize == 0 and not match[2]:
            lanes = elemsize // stored.itemsize
        columns, rest = divmod(width * elemsize, stored.itemsize * lanes)
        if rest:
            raise Error(f"{type} does not fit {path}, whose rows have {width * elemsize} bytes")
        values = _widen(np.fromfile(file, stored), number)

    values = values.reshape([height] * (height != 1) + [columns] + [lanes] * (lanes != 1))
    return values[..., :3] if padded else values


def view(stored: NDArray[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
    """The tensor whose first and last elements are those of `stored`. An element of several numbers adds an axis."""
    if 0 in shape:
        return np.empty(shape, stored.dtype)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
    if stored.size % span:
        # It was loaded as a type that the tensor's elements are not made of.
        return stored
    elements = np.ascontiguousarray(stored).reshape(span, -1)
    steps = [stride * elements[0].nbytes if size > 1 else 0 for size, stride in zip(shape, strides)]
    lanes = elements.shape[1]
    tensor = np.lib.stride_tricks.as_strided(elements, (*shape, lanes), (*steps, elements.itemsize))
    return tensor[..., 0] if lanes == 1 else tensor


def _widen(bits: NDArray[Any], number: str) -> NDArray[Any]:
    if number == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    if number == "e5m2":
        return (bits.astype(np.uint16) << 8).view(np.float16).astype(np.float32)
    if number == "e4m3":
        # Moved into a float16, its exponent has a bias of 15 instead of 7.
        wide = bits.astype(np.uint16)
        values = ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16).astype(np.float32) * np.float32(256)
        return np.where(bits & 0x7F == 0x7F, np.float32("nan"), values)
    if number == "c32":
        return bits.view(np.float16).astype(np.float32).view(np.complex64)
    return bits
