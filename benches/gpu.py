#!/usr/bin/env python3
"""Measures gputap on an NVIDIA GPU, against the bare program and its peers in the same run. Needs nvcc and PyTorch."""

import os
import re
import shutil
import signal
import site
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from statistics import median

from measuring import PROGRAMS, Bench, Result, measure, options_for

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
MOST_DEVICE_MIB = 256
READY = "ready\n"
# The flags of `gputap run` (None for no gputap), the script's mode, and the target as a multiple of the bare step.
TRAINING: dict[str, tuple[list[str] | None, str, float | None]] = {
    "bare": (None, "plain", None),
    "journal": ([], "plain", 1.07),
    "uncounted": (["--progress", "off"], "plain", None),
    "nan": (["--check", "nan"], "plain", 1.7),
    "hash": (["--hash"], "plain", 2),
    "values": (["--values"], "plain", 1.8),
    "order": (["--check", "order"], "plain", 1.5),
    "labels": (["--modules", "*"], "plain", None),
    # It needs a script that runs for several hundred steps.
    "sampled": (["--check", "nan", "--steps", "0-:100"], "plain", 1.15),
    "profiler": (None, "profiler", None),
    "anomaly": (None, "anomaly", None),
}
EARLIER = "earlier "
TRAINING |= {EARLIER + row: (TRAINING[row][0], "plain", None) for row in ("journal", "nan", "hash")}


@cache
def device_program(bench: Bench) -> list[str | Path]:
    nvcc = shutil.which("nvcc") or TOOLKIT / "bin/nvcc"
    bench.run([nvcc, "-O2", "-arch=native", PROGRAMS / "device.cu", "-o", "device", "-lcuda", "-ldl"])
    return ["timeout", "--kill-after=2", str(bench.options.timeout), bench.folder / "device"]


def call(bench: Bench) -> None:
    program = device_program(bench)
    places = [(Path(folder), "nvidia/*/lib/libcupti.so*") for folder in site.getsitepackages()]
    places += [(TOOLKIT, "lib64/libcupti.so*"), (TOOLKIT, "extras/CUPTI/lib64/libcupti.so*")]
    cupti = next((path for folder, pattern in places for path in folder.glob(pattern)), None)
    if cupti is None:
        raise RuntimeError("there is no libcupti to compare with")
    peer, kinds = "an empty CUPTI callback", ("call", "launch")
    results: dict[str, list[Result]] = {title: [] for title in ("nothing", "journal", "errors only", peer)}
    for _ in range(bench.options.rounds):
        results["nothing"].append(bench.run([*program, "call"]))
        results["journal"].append(bench.run([*program, "call"], bench.preloaded(dir="calls")))
        results["errors only"].append(bench.run([*program, "call"], bench.preloaded()))
        results[peer].append(bench.run([*program, "call", cupti]))
    added: dict[str, list[float]] = {}
    for title, runs in results.items():
        bare = [median(run.value(f"ns a {kind}") for run in runs) for kind in kinds]
        to_call, to_launch = ([run.value(f"ns more a {kind}") for run in runs] for kind in kinds)
        added[title] = [median(to_call), median(to_launch)]
        launch = f"{bare[1]:.0f} {median(to_launch):+.0f} ns ({min(to_launch):+.0f} to {max(to_launch):+.0f})"
        bench.show(f"{title}: a call, a launch", f"{bare[0]:.1f} {median(to_call):+.1f} ns, {launch}")
    for what, ours, theirs, most in zip(kinds, added["errors only"], added[peer], (0.2, 1)):
        title = f"errors only against CUPTI, a {what}"
        bench.show(title, f"{ours:.0f} ns, {theirs:.0f} ns", f"under {most} x", ours < most * theirs)


def scan(bench: Bench) -> None:
    program = device_program(bench)
    bare = bench.run([*program, "scan"])
    bandwidth = bare.value("GB/s")
    bench.show("a device copy, reads and writes", f"{bandwidth:.0f} GB/s")
    bench.show("a launch that fills 1 GiB, bare", f"{bare.value('ms a launch'):.3f} ms")
    # The NaN check scans before and after the launch.
    for title, scans, variables in (
        ("--hash, one scan", 1, bench.preloaded(hash="on", dir="hashed")),
        ("--check nan, two scans", 2, bench.preloaded(check="nan")),
    ):
        result = bench.run([*program, "scan"], variables)
        added_ms = result.value("ms a launch") - bare.value("ms a launch")
        rate = scans * (1 << 30) / added_ms / 1e6
        share = rate / bandwidth
        # Nothing reads faster than the memory allows, so a higher rate means that the buffer was not scanned.
        bench.show(f"with {title}", f"+{added_ms:.3f} ms, {rate:.0f} GB/s, {share:.0%}", "over 70 %", 0.7 < share < 1.3)
        show_memory(bench, result.value("MiB used") - bare.value("MiB used"))
        show_messages(result)


def show_memory(bench: Bench, mib: float) -> None:
    bench.show("    device memory added", f"{mib:.0f} MiB", f"under {MOST_DEVICE_MIB} MiB", mib < MOST_DEVICE_MIB)


def show_messages(result: Result) -> None:
    """The coverage, and anything that was found or skipped."""
    for line in result.stderr.splitlines():
        if line.startswith("[gputap]") and not re.match(r"\S+ (next|recorded|\d+ times)", line):
            print(f"    {line[:200]}")


class Trainer:
    """A process that has loaded PyTorch and waits for its turn. Loading takes longer than the measurement."""

    def __init__(self, bench: Bench, row: str, number: int) -> None:
        flags, mode, _ = TRAINING[row]
        self.row, self.runs = row, 0
        self.output, self.errors = (bench.folder / f"{row}{number}.{kind}" for kind in ("out", "err"))
        gputap = bench.options.earlier.resolve() if row.startswith(EARLIER) else bench.gputap
        tap = [] if flags is None else [str(gputap), "run", "-o", f"{row}{number}", *flags, "--"]
        arguments = bench.options.arguments if mode == "plain" else [mode]
        command = [*tap, sys.executable, str(PROGRAMS / "on_cue.py"), str(bench.options.script.resolve()), *arguments]
        with self.output.open("w") as stdout, self.errors.open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=bench.folder,
                env=bench.environment,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )

    def wait_until_ready(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.output.read_text().count(READY) <= self.runs:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                said = self.errors.read_text(errors="replace")[-1500:]
                raise RuntimeError(f"{self.row} ended with {self.process.returncode} (-9: out of time):\n{said}")
            time.sleep(0.05)

    def stop(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def train(self, timeout: float) -> Result:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), b"\n")
        self.runs += 1
        self.wait_until_ready(timeout)
        return Result(self.output.read_text().split(READY)[self.runs], "", 0, 0, 0)

    def finish(self, timeout: float) -> Result:
        """Lets it end. The result has gputap's closing lines."""
        with suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=timeout)
        said = self.errors.read_text(errors="replace")
        if self.process.returncode != 0:
            raise RuntimeError(f"{self.row} ended with {self.process.returncode} (None: out of time):\n{said[-1500:]}")
        return Result("", said, 0, 0, 0)


def training(bench: Bench) -> None:
    options = bench.options
    rows = [row for row in TRAINING if row == "bare" or row.removeprefix(EARLIER) in options.rows]
    rows = [row for row in rows if options.earlier or not row.startswith(EARLIER)]
    # The peers are far from any target, so one run of each will do.
    peers = [Trainer(bench, row, 0) for row in rows if TRAINING[row][1] != "plain"]
    own_rows = [row for row in rows if TRAINING[row][1] == "plain"]
    teams = [[Trainer(bench, row, number) for row in own_rows] for number in range(options.rounds)]
    trainers = [*peers, *chain(*teams)]
    results: dict[str, list[Result]] = {row: [] for row in rows}
    try:
        for trainer in trainers:
            trainer.wait_until_ready(3 * options.timeout)
        # The rows go back and forth, against drift.
        turns = [team[::-1] if turn % 2 else team for turn, team in enumerate(teams * options.repeats)]
        for trainer in chain(peers, *turns):
            results[trainer.row].append(trainer.train(options.timeout))
            print(f"{trainer.row}: {results[trainer.row][-1].value('ms/step')} ms", end="; ", file=sys.stderr)
        print(file=sys.stderr)
        show_training(bench, results, {trainer.row: trainer.finish(options.timeout) for trainer in trainers})
    finally:
        for trainer in trainers:
            trainer.stop()


def show_training(bench: Bench, results: dict[str, list[Result]], endings: dict[str, Result]) -> None:
    times = {row: [result.value("ms/step") for result in runs] for row, runs in results.items()}
    # The host's speed drifts, so each run is held against the bare one of its turn.
    ratios = {row: sorted(ms / bare for ms, bare in zip(times[row], times["bare"])) for row in times}
    for row, runs in results.items():
        flags, _, most = TRAINING[row]
        ratio, quarter = median(ratios[row]), len(runs) // 4
        spread = f"{ratios[row][quarter]:.2f} to {ratios[row][-1 - quarter]:.2f}"
        measured = f"{median(times[row]):.1f} ms, {ratio:.2f} x ({spread})"
        bench.show(
            f"training step, {row}", measured, f"at most {most} x" if most else "", most is None or ratio <= most
        )
        if flags:
            # A process allocates ours in its first run.
            show_memory(bench, runs[0].value("MiB used") - results["bare"][0].value("MiB used"))
        if row == "labels" and "journal" in results:
            added = ratio - median(ratios["journal"])
            bench.show("    labels add to the journal", f"{added:.1%} of the bare step", "at most 20 %", added <= 0.2)
        show_messages(endings[row])


if __name__ == "__main__":
    parser = options_for(__doc__, ["call", "scan", *(row for row in list(TRAINING)[1:] if " " not in row)], rounds=3)
    parser.add_argument("--earlier", type=Path, help="an earlier gputap, to train under beside this one")
    parser.add_argument("--arguments", nargs="*", default=["plain"], help="the script's, where no peer runs")
    parser.add_argument(
        "--script",
        type=Path,
        default=PROGRAMS / "train.py",
        help="a PyTorch script that takes plain, anomaly or profiler, and prints `N ms/step`",
    )
    parser.add_argument("--repeats", type=int, default=5, help="how often each round's process trains (default: 5)")
    parser.add_argument("--timeout", type=int, default=20, help="seconds after which a run fails (default: 20)")
    parser.set_defaults(rows=[row for row in parser.get_default("rows") if row != "sampled"])
    options = parser.parse_args()
    parts = {"training": training} if set(options.rows) & set(TRAINING) else {}
    measure(options, parts | {part.__name__: part for part in (call, scan) if part.__name__ in options.rows})
