"""Holds gputap to what a scenario announces, on the stand-in driver or a real one.

usage: scenario_check.py GPUTAP PROGRAM NAME VARIANT

It records into the current folder. `programs/scenario.h` describes the announcements.
"""

import json
import re
import subprocess
import sys
from array import array
from pathlib import Path

RUN = Path("run")
DUMP_HEADER_BYTES = 12
MOST_FAILURES = 8


def execute(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=150)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def mentions(text, fact):
    """A number counts only as a whole: 48 is not in 2048."""
    before, after = (r"(?<!\d)" if fact[0].isdigit() else ""), (r"(?!\d)" if fact[-1].isdigit() else "")
    return re.search(before + re.escape(fact) + after, text) is not None


def shortfall(row, expected):
    """Why a row that has the expected fields is still not the expected one, or None."""
    text = json.dumps(row, ensure_ascii=False)
    for fact in expected.get("facts", []):
        if not any(mentions(text, form) for form in fact.split("|")):
            return f"no {fact!r} in {text}"
    if "ramp" in expected:
        first, step, count = expected["ramp"]
        data = (RUN / row["path"]).read_bytes()[DUMP_HEADER_BYTES:] if row["path"] else b""
        values = array("f", data[: len(data) // 4 * 4])
        if values != array("f", (first + step * at for at in range(count))):
            return f"{len(values)} floats, {values[:3].tolist()} to {values[-1:].tolist()}, in {text}"
    return None


def differences(row, fields):
    def agrees(found, wanted):
        return (found or 0) >= wanted["least"] if isinstance(wanted, dict) else found == wanted

    return sum(not agrees(row.get(name), wanted) for name, wanted in fields.items())


def missing(rows, expected):
    near = [shortfall(row, expected) for row in rows if differences(row, expected["row"]) == 0]
    if None in near:
        return []
    if rows and not near:
        near = ["nearest: " + json.dumps(min(rows, key=lambda row: differences(row, expected["row"])))]
    return [f"missing: {json.dumps(expected)}" + "".join(f"\n    {line}" for line in near)[:2500]]


def failures(gputap, announced, stderr):
    rows = {"index": [event for index in RUN.glob("*/index.jsonl") for event in json_lines(index.read_text())]}
    for command in {"findings"} | {line["in"] for line in announced if "in" in line} - {"index"}:
        listed = execute(gputap, command, RUN, "--json")
        if listed.returncode not in (0, 1):
            return [f"gputap {command}: status {listed.returncode}: {listed.stderr}"]
        rows[command] = json_lines(listed.stdout)
    found, kinds = [], set()
    for line in announced:
        if "in" in line:
            found += missing(rows[line["in"]], line)
            kinds.add(line["row"].get("kind"))
        if "launches" in line and not mentions(stderr, f"{line['launches']} launch"):
            found.append(f"the summary does not count {line['launches']} launches")
        if "says" in line and not mentions(stderr, line["says"]):
            found.append(f"no {line['says']!r} on stderr")
        if "signal" in line:
            kinds.add("unfinished")
    if "fault" in kinds:
        kinds.add("error")
    return found + [f"not announced: {json.dumps(row)}" for row in rows["findings"] if row["kind"] not in kinds]


def ended_as_announced(finished):
    signal = next((line["signal"] for line in json_lines(finished.stdout) if "signal" in line), 0)
    return finished.returncode == -signal


def main(gputap, program, name, variant):
    listing = map(str.split, execute(program).stdout.splitlines())
    flags = next(words[2:] for words in listing if words[:2] == [name, variant])
    traced = execute(gputap, "run", "-o", RUN, *flags, "--", program, name, variant)
    if ended_as_announced(traced):
        found = failures(gputap, json_lines(traced.stdout), traced.stderr)
    else:
        bare = execute(program, name, variant)
        verdict = "passes" if ended_as_announced(bare) else f"fails too, with status {bare.returncode}: {bare.stderr}"
        found = [f"it ended with status {traced.returncode}; without gputap it {verdict}"]
    if found:
        sys.exit("\n".join([*found[:MOST_FAILURES], f"--- stderr of gputap run {' '.join(flags)}", traced.stderr]))


if __name__ == "__main__":
    main(*sys.argv[1:])
