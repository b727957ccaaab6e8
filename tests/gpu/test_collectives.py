"""Hangs across two real NCCL ranks. No starter is used, since that would kill the one when the other dies."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator

from frameworks import two_ranks
from harness import PROGRAMS, Row, Tap, brief, python

SCRIPT = PROGRAMS / "torch_collectives.py"
PATIENCE_S = 30


def line(comment: str) -> str:
    (number,) = (at for at, text in enumerate(SCRIPT.read_text().splitlines(), 1) if text.endswith(f"# {comment}"))
    return f"{SCRIPT}:{number}"


@contextlib.contextmanager
def job(tap: Tap, fault: str) -> Iterator[list[subprocess.Popen[bytes]]]:
    command = ["gputap", "run", "-o", "run", "--", *map(str, python(SCRIPT.name, fault, needs="torch"))]
    log, ranks = tap.path / "ranks.log", []
    with log.open("a") as out:
        try:
            for rank in "01":
                env = tap.environment | {"RANK": rank, "TORCHELASTIC_RUN_ID": "job"}
                ranks.append(
                    subprocess.Popen(command, cwd=tap.path, env=env, stdout=out, stderr=out, start_new_session=True)
                )
            yield ranks
        finally:
            for process in ranks:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            print(brief(log.read_text(errors="replace"), lines=30))


def collectives(tap: Tap) -> list[Row]:
    """The run may not have begun yet."""
    command = ["gputap", "findings", "run", "--json"]
    rows = subprocess.run(command, cwd=tap.path, capture_output=True, check=False).stdout.splitlines()
    return [row for row in map(json.loads, rows) if row["kind"] == "collective"]


def answer(tap: Tap, fault: str, expected: str) -> Row:
    """The finding that starts so, which must be there both before and after the kill."""
    deadline = time.monotonic() + PATIENCE_S
    with job(tap, fault):
        while time.monotonic() < deadline and not any(row["message"].startswith(expected) for row in collectives(tap)):
            time.sleep(0.5)
        live = collectives(tap)
    print(tap.bare("gputap", "findings", "run", status=1).stdout[:3000])
    for rows in (live, collectives(tap)):
        assert [row["message"][: len(expected)] for row in rows] == [expected]
    return live[0]


def test_a_skipped_collective(tap: Tap) -> None:
    row = answer(tap, "skips", f"rank 0 waits in all-reduce 6; rank 1 never reached it, and is at {line('away')}")
    assert row["reasons"][0].startswith(f"rank 0 called all-reduce of 1024 f32 (sum) at {line('the call')}")


def test_unequal_sizes(tap: Tap) -> None:
    calls = "rank 0 calls all-reduce of 1024 f32 (sum); rank 1 calls all-reduce of 512 f32 (sum)"
    answer(tap, "size", f"the ranks disagree on collective 6: {calls}")


def test_a_rank_that_died(tap: Tap) -> None:
    assert answer(tap, "dies", "rank 0 waits in all-reduce 6; rank 1 never reached it, and died")["rank"] == 1


def test_groups_transfers_and_graphs_are_no_finding(tap: Tap) -> None:
    with job(tap, "none") as ranks:
        assert [process.wait(PATIENCE_S) for process in ranks] == [0, 0]
    assert "no record of" not in tap.bare("gputap", "findings", "run").stdout


def test_healthy_training_has_no_finding(tap: Tap) -> None:
    assert tap.run("", *two_ranks()).json("findings") == []
