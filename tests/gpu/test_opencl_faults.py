"""Faults, checks and times on NVIDIA's OpenCL, with the programs that tests/opencl_tools runs on PoCL."""

import pytest
from harness import ROOT, columns

pytestmark = pytest.mark.usefixtures("nvidia_opencl")


def build(tap, name):
    return tap.cc(ROOT / f"tests/opencl_tools/programs/{name}.c", "-lOpenCL")


def faults(run):
    return [finding for finding in run.json("findings") if finding["kind"] == "fault"]


def test_a_late_fault_lists_the_launches_since_the_last_good_wait(tap):
    program = build(tap, "faults")
    assert tap.run("", program, "finish", "ok").json("findings") == []
    for case in ("finish", "read_back", "wait_for_event"):
        run = tap.run("--progress off", program, case, "bug")
        assert int(run.stdout) != 0
        assert any("  launch 3: wild on queue1" in fault["reasons"] for fault in faults(run)), case
        assert "launch 1:" not in run.stderr
        assert "launch 3 (wild)" in tap.run("", program, case, "bug").stderr, case


def test_sync_names_the_kernel_and_saves_its_inputs(tap):
    run = tap.run("--sync --dump wild", build(tap, "faults"), "finish", "bug")
    [fault] = faults(run)
    assert (fault["launch"], fault["kernel"]) == (3, "wild")
    assert "argument 1 long index = 3" in fault["reasons"]
    [before] = [dump for dump in run.json("dumps") if dump["when"] == "before"]
    assert run.array(before).tolist() == [2.5, 2, 3, 4]


def test_sync_does_not_wait_behind_a_user_event(tap):
    run = tap.run("--sync", build(tap, "faults"), "user_event", "ok")
    assert (run.stdout, run.json("findings")) == ("0\n", [])


OFFSETS = {"past_end": 4000, "before_start": -8, "copied_guard": 400, "odd_size": 13, "sub_buffer": 2048}
OFFSETS |= dict.fromkeys(["after_mapping", "after_migration", "hidden_from_host", "behind_user_event"], 256)
OFFSETS |= {"out_of_order": 256, "svm": 256}


@pytest.mark.parametrize("case", OFFSETS)
def test_guards_catch_a_stray_write(tap, case):
    program = build(tap, "bounds")
    assert tap.run("--check bounds,nan,uninit", program, case, "ok").json("findings") == []
    findings = tap.run("--check bounds", program, case, "bug").json("findings")
    assert [(row["kind"], row["offset"]) for row in findings] == [("bounds", OFFSETS[case])], columns(
        findings, "message"
    )


@pytest.mark.parametrize("case", ["queries", "commands"])
def test_guards_change_nothing(tap, case):
    program = build(tap, "bounds")
    bare = tap.bare(program, case, "ok").stdout.splitlines()
    run = tap.run("--check bounds,uninit --log off", program, case, "ok", status=None)
    checked = run.stdout.splitlines()
    changed = [f"{before}\n  -> {after}" for before, after in zip(bare, checked) if before != after]
    assert not changed, "\n".join(changed)
    assert (run.status, len(checked)) == (0, len(bare))


def test_poison_reaches_a_read_back(tap):
    program = build(tap, "uninit")
    for case, offset, size in ("later_read", 1000, 24), ("image_read", 928, 64), ("svm_map", 1000, 24):
        assert tap.run("--check uninit", program, case, "ok").json("findings") == []
        [finding] = tap.run("--check uninit", program, case, "bug").json("findings")
        assert (finding["kind"], finding["offset"], finding["bytes"]) == ("uninit", offset, size)


def test_times_are_the_drivers_and_stay_hidden(tap):
    program = build(tap, "timing")
    run = tap.run("--time", program, "own_times", "ok")
    [spin] = [row for row in run.json("stats") if row["kind"] == "kernel"]
    assert spin["mean_ns"] == pytest.approx(int(run.stdout) / 5, abs=1)
    assert tap.run("--time", program, "view", "ok").stdout == tap.bare(program, "view", "ok").stdout
