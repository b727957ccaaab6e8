"""What the benchmarks share: their options, starting programs, and the table of results."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "benches/programs"
MIB = 1 << 20

Command = Sequence[str | int | Path]


@dataclass
class Result:
    stdout: str
    stderr: str
    seconds: float
    processor_seconds: float
    peak_bytes: int

    def value(self, name: str) -> float:
        """The number on the line `NUMBER name`."""
        for line in self.stdout.splitlines():
            number, _, label = line.partition(" ")
            if label.split(",")[0] == name:
                return float(number)
        raise RuntimeError(f"no line ends in {name!r}:\n{self.stdout[-300:]}{self.stderr[-1500:]}")


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.missed = False
        foreign = ("GPUTAP_", "LD_PRELOAD")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        if options.gputap is None:
            subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
        self.gputap = (
            options.gputap or ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/gputap"
        ).resolve()
        self.library = self.run([self.gputap, "lib"]).stdout.strip()

    def preloaded(self, **settings: str) -> dict[str, str]:
        """The variables for gputap with these settings: `log="off"` is GPUTAP_LOG."""
        settings = {"log": "errors"} | settings
        return {"LD_PRELOAD": self.library} | {f"GPUTAP_{name.upper()}": value for name, value in settings.items()}

    def run(self, command: Command, variables: Mapping[str, str] | None = None, folder: Path | None = None) -> Result:
        words = [str(word) for word in command]
        with (
            tempfile.TemporaryFile("w+", errors="replace") as stdout,
            tempfile.TemporaryFile("w+", errors="replace") as stderr,
        ):
            environment = {**self.environment, **(variables or {})}
            start = time.perf_counter()
            process = subprocess.Popen(words, env=environment, cwd=folder or self.folder, stdout=stdout, stderr=stderr)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            stdout.seek(0)
            stderr.seek(0)
            processor_seconds = usage.ru_utime + usage.ru_stime
            result = Result(stdout.read(), stderr.read(), seconds, processor_seconds, usage.ru_maxrss * 1024)
        if process.returncode != 0:
            raise RuntimeError(f"{' '.join(words)} ended with {process.returncode}:\n{result.stderr[-1500:]}")
        return result

    def show(self, title: str, measured: str, target: str = "", holds: bool = True) -> None:
        self.missed |= not holds
        verdict = f"{'holds ' if holds else 'MISSED'}  {target}" if target else ""
        print(f"{title:<44}{measured:<44}{verdict}".rstrip(), flush=True)


def options_for(description: str | None, rows: Sequence[str], rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--gputap", type=Path, help="the command to measure (default: build a release)")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="what to measure (default: all)")
    parser.add_argument(
        "--rounds", type=int, default=rounds, help=f"runs of each case, interleaved (default: {rounds})"
    )
    parser.add_argument("--folder", type=Path, help="where to write (default: the temporary folder)")
    return parser


def measure(options: argparse.Namespace, parts: Mapping[str, Callable[[Bench], None]]) -> None:
    """Exits with 1 if a target was missed or a part failed. The other parts still run."""
    with tempfile.TemporaryDirectory(prefix="gputap-bench-", dir=options.folder) as folder:
        bench = Bench(options, Path(folder).resolve())
        for name, part in parts.items():
            try:
                part(bench)
            except (RuntimeError, OSError) as error:
                bench.missed = True
                print(f"{name} FAILED: {error}", flush=True)
    sys.exit(bench.missed)
