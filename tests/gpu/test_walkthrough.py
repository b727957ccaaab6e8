"""Runs the commands of docs/walkthrough-pytorch.md as written, and holds their answers to what the page says."""

import importlib.util
import re
import shlex
import sys

import pytest
from harness import ROOT, Output, Tap

PAGE = ROOT / "docs/walkthrough-pytorch.md"
GAP = "..."

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="torch is not installed")


def commands_under(heading: str) -> list[tuple[str, list[str]]]:
    """Each command of a section, with the lines that it is shown to print."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    commands: list[tuple[str, list[str]]] = []
    for kind, block in re.findall(r"^```(sh|console gpu)\n(.*?)^```", section, re.DOTALL | re.MULTILINE):
        for line in block.splitlines():
            if kind == "sh":
                commands.append((line, [GAP]))
            elif line.startswith("$ "):
                commands.append((line[2:], []))
            else:
                commands[-1][1].append(line)
    return commands


def pattern_of(shown: list[str]) -> str:
    """A gap stands for any text of a line or, on its own, for any number of lines."""
    lines = (r"(?:.*\n)*" if line == GAP else ".*".join(map(re.escape, line.split(GAP))) + r"\n" for line in shown)
    return "".join(lines)


def follow(tap: Tap, heading: str) -> list[Output]:
    """Runs a section's commands in a folder that has the examples, with this interpreter as `python`."""
    tap.bare("gputap", "examples")
    python = tap.path / "bin/python"
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    env = {"PATH": f"{python.parent}:{tap.environment['PATH']}"}
    outputs = []
    for command, shown in commands_under(heading):
        outputs.append(tap.bare("bash", "-c", f"exec 2>&1; {command}", status=None, env=env))
        assert re.fullmatch(pattern_of(shown), outputs[-1].stdout), f"{command}\n{outputs[-1].stdout}"
    return outputs


def line_of(example: str, code: str) -> str:
    lines = (ROOT / "examples/pytorch" / example).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if code in line]
    return f"{example}:{number}"


def test_a_nan(tap: Tap) -> None:
    run, nan, show, fixed = follow(tap, "A NaN")
    assert [it.status for it in (run, nan, show, fixed)] == [0, 1, 0, 0]
    assert "step 3: loss nan" in run.stdout and "loss nan" not in fixed.stdout
    assert line_of("train.py", ".sqrt()") in nan.stdout and "--transfer" in nan.stdout
    assert "[2, 5, 3]" in show.stdout and "there, another f32[4, 6, 8] held 0.0" in run.stdout
    [answer] = tap.json("nan", "broken")
    assert (answer["step"], answer["module"], answer["fate"]) == (2, "blocks.5.ffn", "lasted")


def test_a_port_that_differs(tap: Tap) -> None:
    original, port, diff = follow(tap, "A port that differs")
    assert [it.status for it in (original, port, diff)] == [0, 0, 1]
    assert "The error along the model" in diff.stdout and "<- the jump" in diff.stdout
    [answer] = tap.json("diff", "original", "port")
    assert answer["module"].startswith("layers.0")
    assert (answer["jump"]["module"], answer["jump"]["operator"]) == ("layers.2.norm", "aten::add")
    assert answer["jump"]["source"].endswith(line_of("port.py", "torch.rsqrt")) and answer["jump"]["changes"]


def test_a_fault(tap: Tap) -> None:
    run, findings, again, saved = follow(tap, "A fault")
    assert run.status != 0 and again.status != 0 and findings.status == saved.status == 1
    guilty = line_of("lookup.py", "table(words")
    assert guilty in findings.stdout and "the assertion `" in findings.stdout and "failed in block [" in findings.stdout
    assert guilty in saved.stdout and "holds 1000 at" in saved.stdout and "outside the 1000 " in saved.stdout
