#!/usr/bin/env python3
"""Measures what gputap adds to OpenCL programs, against baselines from the same run. `dumps` needs 3.4 GB."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from measuring import MIB, PROGRAMS, ROOT, Bench, Result, measure, options_for

CALLS = 1_000_000
LAUNCHES = 200
BUFFER_BYTES = 16 * MIB
# A virtual machine may hand freed memory back to its host after a moment, and is then many times slower to fill it.
# Memory counts as cold after this long.
SETTLE_SECONDS = 6


def build(bench: Bench, name: str) -> Path:
    program = bench.folder / name
    source = PROGRAMS / f"{name}.c"
    bench.run(["cc", "-O2", "-pthread", "-I", ROOT / "tests/support", source, "-o", program, "-lOpenCL"])
    return program


@contextmanager
def empty_folder(bench: Bench) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        yield Path(folder)


def tracers(bench: Bench) -> dict[str, dict[str, str]]:
    """The variables for each of the other tracers, by a title."""
    found = {}
    for library, *settings in bench.options.tracer:
        variables = {name: value for name, _, value in (setting.partition("=") for setting in settings)}
        found[" ".join([Path(library).name, *settings])] = {"LD_PRELOAD": str(Path(library).resolve())} | variables
    return found


def calls(bench: Bench) -> None:
    program = build(bench, "calls")
    cases: dict[str, tuple[str, int, dict[str, str]]] = {
        "write": ("write", 1, {}),
        "bare": ("call", 1, {}),
        "bare pair": ("call", 2, {}),
        "errors": ("call", 1, bench.preloaded()),
        "journal": ("call", 1, bench.preloaded(dir="run")),
        "journal pair": ("call", 2, bench.preloaded(dir="run")),
        "text": ("call", 1, bench.preloaded(log="calls", log_file="log")),
        "args": ("call", 1, bench.preloaded(log="args", log_file="log")),
    } | {title: ("call", 1, variables) for title, variables in tracers(bench).items()}
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(bench.options.rounds):
        for name, (work, threads, variables) in cases.items():
            with empty_folder(bench) as folder:
                result = bench.run([program, work, CALLS, threads], variables, folder)
                times[name].append(result.value("ns of processor" if bench.options.cpu_time else "ns"))
    ns = {name: median(values) for name, values in times.items()}
    bench.show("one write of 64 bytes", f"{ns['write']:.0f} ns")
    bench.show("clSetKernelArg, bare", f"{ns['bare']:.1f} ns")

    def show(title: str, added: float, most: float | None = None) -> None:
        share = added / ns["write"]
        target = f"under {most:g} of a write" if most else ""
        bench.show(title, f"+{added:.1f} ns, {share:.3f} of a write", target, most is None or share < most)

    show("errors only", ns["errors"] - ns["bare"], 1 / 25)
    show("journal", ns["journal"] - ns["bare"], 1 / 5)
    show("journal, each of two threads", ns["journal pair"] - ns["bare pair"], 1 / 5)
    show("text log to a file", ns["text"] - ns["bare"], 1.5)
    show("text log with arguments", ns["args"] - ns["bare"])
    for title in tracers(bench):
        show(title, ns[title] - ns["bare"])


def bytes_on_disk(folder: Path) -> int:
    return sum({status.st_ino: status.st_blocks * 512 for status in map(Path.stat, folder.rglob("*"))}.values())


def write_plainly(bench: Bench) -> float:
    content = b"\1" * BUFFER_BYTES
    with empty_folder(bench) as folder:
        start = time.perf_counter()
        for number in range(LAUNCHES + 2):
            (folder / str(number)).write_bytes(content)
        return time.perf_counter() - start


def cool_memory(_: Bench) -> None:
    time.sleep(SETTLE_SECONDS)


def warm_memory(bench: Bench) -> None:
    """Leaves as much memory just freed as the next writer needs. Some of the first write's is cold again by its end."""
    write_plainly(bench)
    write_plainly(bench)


def dumps(bench: Bench) -> None:
    command: list[str | int | Path] = [build(bench, "launches"), BUFFER_BYTES, LAUNCHES]
    dumping = bench.preloaded(dir="run", dump="*")

    def once(variables: dict[str, str], launches: int = LAUNCHES) -> tuple[Result, int]:
        """With the bytes that it left on disk."""
        with empty_folder(bench) as folder:
            # Some tracers write under the home folder.
            home = {} if "GPUTAP_DIR" in variables or not variables else {"HOME": str(folder)}
            result = bench.run([*command, launches], home | variables, folder)
            if variables is dumping:
                rows = bench.run([bench.gputap, "dumps", folder / "run", "--json"]).stdout
                if (made := rows.count('"skipped":null')) != 3 * launches:
                    raise RuntimeError(f"{made} of {3 * launches} dumps were made:\n{result.stderr}")
            return result, bytes_on_disk(folder)

    once(dumping, 2)  # The driver compiles the program's kernel and ours.
    disk, added = 0, 0.0
    for state, prepare in {"warm": warm_memory, "cold": cool_memory}.items():
        bare, plain, dumped = [], [], []
        for _ in range(min(bench.options.rounds, 5)):
            bare.append(once({})[0])
            prepare(bench)
            plain.append(write_plainly(bench))
            prepare(bench)
            result, size = once(dumping)
            dumped.append(result.seconds)
            disk, added = max(disk, size), max(added, (result.peak_bytes - bare[-1].peak_bytes) / MIB)
        alone = median(result.seconds for result in bare)
        ratio = median(dumped) / (alone + median(plain))
        bench.show(f"{LAUNCHES} launches on three buffers of 16 MiB", f"{alone:.2f} s")
        bench.show(f"plainly writing their distinct bytes, {state}", spread(plain))
        bench.show(f"dumping them all, {state}", f"{spread(dumped)}, {ratio:.2f} x both", "under 1.5 x", ratio < 1.5)
    bench.show("on disk", f"{disk / 1e9:.2f} GB", "under 3.5 GB", disk < 3.5e9)
    bench.show("memory added", f"{added:.0f} MiB", "under 512 MiB", added < 512)
    cool_memory(bench)
    # The outputs repeat after the first 200, or this would take 34 GB.
    longer = (once(dumping, 10 * LAUNCHES)[0].peak_bytes - once({}, 10 * LAUNCHES)[0].peak_bytes) / MIB
    bench.show(
        "the same at ten times the launches", f"{longer:.0f} MiB", "flat, within two buffers", longer < added + 32
    )
    for title, variables in tracers(bench).items():
        cool_memory(bench)
        result, disk = once(variables)
        bench.show(f"{title}, cold", f"{result.seconds:.2f} s, {disk / 1e9:.2f} GB")


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"


def checks(bench: Bench) -> None:
    command: list[str | int | Path] = [build(bench, "launches"), BUFFER_BYTES, LAUNCHES, LAUNCHES]
    bare, checked = [], []
    for _ in range(bench.options.rounds):
        bare.append(bench.run(command).value("ms a launch"))
        result = bench.run(command, bench.preloaded(check="nan,bounds"))
        if result.stderr.count("\n") != 1 or "100 %" not in result.stderr:
            raise RuntimeError(f"not all was checked, or something was found:\n{result.stderr}")
        checked.append(result.value("ms a launch"))
    ratio = median(checked) / median(bare)
    bench.show("a memory-bound kernel, bare", f"{median(bare):.2f} ms")
    bench.show("with --check nan,bounds", f"{median(checked):.2f} ms, {ratio:.2f} x", "under 3 x", ratio < 3)


def start(bench: Bench) -> None:
    def seconds(command: list[str], variables: dict[str, str]) -> float:
        result = bench.run(command, variables)
        return result.processor_seconds if bench.options.cpu_time else result.seconds

    for command in ["sh", "-c", ":"], ["/usr/bin/python3", "-S", "-c", ""]:
        pairs = range(40 * bench.options.rounds)
        added = 1e3 * median(seconds(command, bench.preloaded()) - seconds(command, {}) for _ in pairs)
        bench.show(f"added to the start of {Path(command[0]).name}", f"{added:.2f} ms", "under 1 ms", added < 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, dumps, checks, start)}
    parser = options_for(__doc__, list(parts), rounds=5)
    parser.add_argument(
        "--tracer",
        nargs="+",
        action="append",
        default=[],
        metavar=("LIBRARY", "NAME=VALUE"),
        help="another preloadable tracer to run beside, with its variables; may be given several times",
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="time calls and starts by processor time, on a busy machine"
    )
    options = parser.parse_args()
    measure(options, {name: parts[name] for name in options.rows})
