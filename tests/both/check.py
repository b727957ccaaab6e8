"""Holds gputap to one row of the table, on whichever API the program was built for.

usage: check.py GPUTAP PROGRAM ROW; alone, it lists the rows. It records into the current folder.
"""

import json
import re
import subprocess
import sys
from array import array
from pathlib import Path

from table import CLEAN, ITS_LAUNCH, SKIPPED, TABLE

DUMP_HEADER_BYTES = 12
# Every other field of a finding is compared, so a new one must be listed here or in the table.
NOT_COMPARED = {"id", "message", "reasons", "process", "rank", "thread", "time_ns", "site"}
# These programs have no framework to give labels, and only OpenCL declares what a kernel reads.
NOT_COMPARED |= {"step", "phase", "module", "operator", "source", "shape", "role", "tensor"}
FUNCTIONS = {
    "clCreateBuffer": "allocate",
    "clHostMemAllocINTEL": "allocate",
    "clDeviceMemAllocINTEL": "allocate",
    "clSharedMemAllocINTEL": "allocate",
    "cuMemAlloc_v2": "allocate",
    "clEnqueueReadBuffer": "read",
    "clEnqueueMemcpyINTEL": "read",
    "cuMemcpyDtoHAsync_v2": "read",
}


def execute(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=150)
    print(f"$ {' '.join(command[1:])}  -> {done.returncode}\n{done.stderr}", end="")
    return done


def rows_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def comparable(finding):
    fields = {name: value for name, value in finding.items() if name not in NOT_COMPARED}
    if "function" in fields:
        fields["function"] = FUNCTIONS.get(fields["function"], fields["function"])
    if amount := re.search(r"wrote (\d+) (NaN|infinite|large)", finding["message"]):
        fields["amount"] = int(amount[1])
    return fields


def only_launch(gputap, run, kernel):
    calls = rows_of(execute(gputap, "log", run, "--launches", "1-", "--json"))
    [number] = [launch["launch"] for call in calls for launch in call["launches"] if launch["kernel"] == kernel]
    return number


def readable(values):
    """A NaN equals no other, and its sign and payload depend on the processor."""
    return values if values == SKIPPED else ["NaN" if value != value else value for value in values]


def dumps_of(gputap, run):
    for dump in rows_of(execute(gputap, "dumps", run, "--json")):
        values = SKIPPED if dump["skipped"] else array("f", Path(run, dump["path"]).read_bytes()[DUMP_HEADER_BYTES:])
        yield (dump["launch"], dump["arg"]), dump["when"], readable(values)


def answer_of(gputap, run):
    [answer] = rows_of(execute(gputap, "nan", run, "--json"))
    return {
        "launch": answer["launch"],
        "chain": [row["launch"] for row in answer["chain"]],
        "cause": answer["cause"] and answer["cause"]["launch"],
        "fate": answer["fate"],
        "reason": answer.get("reason"),
        "inputs": [value["value"] for value in answer.get("inputs", [])],
        "others": [row["launch"] for row in answer["other_chains"]],
    }


def in_order(findings):
    return sorted(json.dumps(finding, sort_keys=True) for finding in findings)


def differences(gputap, program, row, has_bug):
    run = "bug" if has_bug else "twin"
    steps = re.sub(r"\[(.*?)\|(.*?)\]", r"\1" if has_bug else r"\2", row.steps)
    steps = [step.strip() for step in steps.split(";") if step.strip()]
    ran = execute(gputap, "run", "-o", run, "--fail-on", "any", *row.flags.split(), "--", program, *steps)
    listed = execute(gputap, "findings", run, "--all", "--json")

    findings = [{"count": 1, "expected": False} | finding for finding in (row.findings if has_bug else [])]
    for finding in findings:
        if finding.get("launch") == ITS_LAUNCH:
            finding["launch"] = only_launch(gputap, run, finding["kernel"])
    verdict = row.verdict if has_bug else CLEAN
    pairs = {
        "findings": (in_order(findings), in_order(map(comparable, rows_of(listed)))),
        "status of `run --fail-on any`": (verdict, ran.returncode),
        "status of `findings`": (verdict, listed.returncode),
    }
    if row.dumps is not None:
        dumps = row.dumps if has_bug else row.twin_dumps
        wanted = [(place, "after", readable(values)) for place, values in sorted(dumps.items())]
        pairs["dumps"] = (wanted, sorted(dumps_of(gputap, run), key=lambda dump: dump[:2]))
    if row.answer is not None:
        execute(gputap, "run", "-o", f"{run}-dumped", "--dump", "*", "--dump-when", "both", "--", program, *steps)
        for name in (run, f"{run}-dumped"):
            wanted = row.answer if has_bug else {"launch": None, "fate": None}
            got = answer_of(gputap, name)
            pairs[f"`nan {name}`"] = (wanted, {key: got[key] for key in wanted})
    for what, (wanted, got) in pairs.items():
        if wanted != got:
            yield f"{run}: {what}\n  wanted {wanted}\n     got {got}"


def main():
    if len(sys.argv) == 1:
        print("\n".join(TABLE))
        return
    gputap, program, name = sys.argv[1:]
    failures = [failure for has_bug in (True, False) for failure in differences(gputap, program, TABLE[name], has_bug)]
    if failures:
        sys.exit("\n".join(failures))


main()
