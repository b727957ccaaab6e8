#!/usr/bin/env python3
"""Times show, nan and diff on 1 GiB of f32 against the NumPy that a user would write, and measures their memory.

The files are in the page cache. NumPy's time leaves out starting Python; gputap's is that of the whole command.
"""

import json
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from measuring import MIB, Bench, Command, measure, options_for

LEAST_SPEEDUP = 2
MOST_MEMORY = 256 * MIB
TOLERANCE = 1e-5

Array: TypeAlias = npt.NDArray[np.float32]
Words: TypeAlias = npt.NDArray[np.uint64]
Answer = dict[str, Any]


def pieces(elements: int, noise: float) -> Iterator[Array]:
    """The same values whatever the noise, which is added on top."""
    values, errors = np.random.default_rng(1), np.random.default_rng(2)
    for _ in range(elements // (MIB // 4)):
        piece = values.standard_normal(MIB // 4, np.float32)
        yield piece + errors.random(MIB // 4, np.float32) * np.float32(noise) if noise else piece


def mix(words: Words, numbers: Words) -> Words:
    """`mix` of "The hash" in docs/formats.md, for a column of `words` for each of the numbers."""
    low, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    a, b, c, d = words ^ np.array([[0x9E3779B9], [0xBB67AE85], [0x3C6EF372], [0xA54FF53A]], np.uint64)
    for done in range(6):
        if done == 2:
            a, b, c, d = a ^ (numbers & low), b ^ (numbers >> shift), c ^ (numbers & low), d ^ (numbers >> shift)
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> shift) ^ b, q & low, (p >> shift) ^ d, p & low
    return np.array([a, b, c, d])


def hash_of(path: Path) -> str:
    """That of a dump of whole blocks. The readers hold each dump of a run to it."""
    total, blocks = np.zeros(4, np.uint64), 0
    with path.open("rb") as file:
        file.seek(12)
        while piece := file.read(MIB // 8):
            words = np.frombuffer(piece, "<u4").reshape(-1, 4).T.astype(np.uint64)
            total += mix(words, np.arange(blocks, blocks + len(piece) // 16, dtype=np.uint64)).sum(axis=1)
            blocks += len(piece) // 16
    last = mix(total.reshape(4, 1) & np.uint64(0xFFFFFFFF), np.array([16 * blocks], np.uint64))
    return last.astype("<u4").tobytes().hex()


def write_run(bench: Bench, name: str, launches: int, noise: float = 0, last: float = 0) -> list[Path]:
    """A run whose launches each write a buffer of their own. `last` is its last value."""
    process = bench.folder / name / "process"
    paths = [process / f"dumps/{launch + 1}.dump" for launch in range(launches)]
    if process.exists():
        return paths
    (process / "dumps").mkdir(parents=True)
    (process.parent / "run.json").write_text(json.dumps({"format": 1, "gputap": "", "hash": "philox-sum-128"}))
    width = bench.options.mib * MIB // 4 // launches
    source = pieces(width * launches, noise)
    events: list[Answer] = [{"event": "process"}, {"event": "kernel", "name": "step"}]
    for launch, path in enumerate(paths, 1):
        with path.open("wb") as file:
            file.write(struct.pack("=III", width, 1, 4))
            file.writelines(next(source).tobytes() for _ in range(width * 4 // MIB))
            if launch == launches:
                file.seek(-4, 2)
                file.write(struct.pack("=f", last))
        shape = {"bytes": 4 * width, "width": width, "height": 1, "elemsize": 4, "parts": [f"dumps/{path.name}"]}
        origin = {"launch": launch, "memory": f"mem{launch}", "type": "f32", "type_source": "argument_info"}
        events += [{"event": "launch", "number": launch}, {"event": "buffer", "hash": hash_of(path)} | origin | shape]
    (process / "index.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return paths


def load(path: Path) -> Array:
    return np.fromfile(path, np.float32, offset=12)


def numpy_show(path: Path) -> Answer:
    values = load(path)
    finite = values[np.isfinite(values)]
    answer = {"min": finite.min(), "max": finite.max(), "nan": np.isnan(values).sum(), "inf": np.isinf(values).sum()}
    finite.mean(), finite.std(), np.histogram(finite)
    return answer | {"zero": (values == 0).sum()}


def numpy_nan(paths: list[Path]) -> Answer:
    for launch, path in enumerate(paths, 1):
        nans = np.isnan(load(path))
        if nans.any():
            return {"launch": launch, "element": nans.argmax()}
    return {}


def numpy_diff(path_a: Path, path_b: Path, atol: float) -> Answer:
    error = np.abs(load(path_a) - load(path_b))
    differs = error > atol
    error.max()
    return {"count": np.count_nonzero(differs), "element": differs.argmax()}


def run_gputap(bench: Bench, command: Command) -> tuple[Answer, float, int]:
    """Its answer, its time, and the peak of its resident memory, of which the heap is a part."""
    # A child of this process would inherit the peak that NumPy has reached.
    words = ["/usr/bin/time", "--quiet", "--format=%M", bench.gputap, *command, "--json"]
    start = time.perf_counter()
    done = subprocess.run(list(map(str, words)), cwd=bench.folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout), seconds, int(done.stderr.split()[-1]) * 1024


def race(bench: Bench, title: str, command: Command, peer: Callable[[], Answer]) -> None:
    ours, theirs, memory = float("inf"), float("inf"), 0
    for _ in range(bench.options.rounds):
        answer, seconds, peak = run_gputap(bench, command)
        start = time.perf_counter()
        expected = peer()
        ours, theirs, memory = min(ours, seconds), min(theirs, time.perf_counter() - start), max(memory, peak)
        if not expected or any(answer[name] != value for name, value in expected.items()):
            raise RuntimeError(f"NumPy found {expected}, gputap {answer}")
    measured = f"{ours:.2f} s, NumPy {theirs:.2f} s: {theirs / ours:.1f}x; {memory / MIB:.0f} MiB"
    target = f"{LEAST_SPEEDUP}x or more, under {MOST_MEMORY // MIB} MiB"
    bench.show(title, measured, target, theirs >= LEAST_SPEEDUP * ours and memory < MOST_MEMORY)


def show(bench: Bench) -> None:
    [path] = write_run(bench, "plain", 1)
    race(bench, "show", ["show", path], lambda: numpy_show(path))


def nan(bench: Bench) -> None:
    one = write_run(bench, "nan", 1, last=np.nan)
    race(bench, "nan, in the last element of one dump", ["nan", "nan"], lambda: numpy_nan(one))
    many = write_run(bench, "nans", 64, last=np.nan)
    race(bench, "nan, in the last of 64 dumps", ["nan", "nans"], lambda: numpy_nan(many))


def diff(bench: Bench) -> None:
    [a], [b] = write_run(bench, "plain", 1), write_run(bench, "close", 1, last=1)
    race(bench, "diff, one element differs", ["diff", a, b], lambda: numpy_diff(a, b, 0))
    [c] = write_run(bench, "noisy", 1, noise=TOLERANCE / 2, last=1)
    race(
        bench,
        "diff, all differ a little",
        ["diff", a, c, "--atol", str(TOLERANCE)],
        lambda: numpy_diff(a, c, TOLERANCE),
    )
    race(bench, "diff of runs, all differ", ["diff", "plain", "noisy"], lambda: numpy_diff(a, c, 0))


if __name__ == "__main__":
    PARTS = {"show": show, "nan": nan, "diff": diff}
    parser = options_for(__doc__, list(PARTS), rounds=3)
    parser.add_argument("--mib", type=int, default=1024, help="the size of the data, a multiple of 64 (default: 1024)")
    options = parser.parse_args()
    measure(options, {name: PARTS[name] for name in options.rows})
