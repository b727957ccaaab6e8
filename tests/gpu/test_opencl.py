"""The programs of tests/opencl on NVIDIA's OpenCL, and the same programs there against PoCL."""

from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, columns

pytestmark = pytest.mark.usefixtures("nvidia_opencl")

BOTH = "--dump '*' --dump-when both"
MEMORY = "buffers sub_buffers host_flags larger_than_staging images buffer_image svm repeats many_arguments"
ORDER = "out_of_order two_queues user_event released callback threads exit_without_waiting fork_and_exec refused"
KILLED = "killed_after_finish killed_after_wait killed_after_poll killed_after_read"


def build(tap, name):
    return tap.cc(ROOT / f"tests/opencl/programs/{name}.c", "-O1", "-pthread", "-lOpenCL", "-lm")


def pocl(tap):
    """The environment that leaves only PoCL."""
    found = sorted(Path("/etc/OpenCL/vendors").glob("*pocl*.icd"))
    if not found:
        pytest.skip("PoCL is not installed")
    vendors = tap.path / "pocl"
    vendors.mkdir(exist_ok=True)
    (vendors / "pocl.icd").write_text(found[0].read_text())
    return {"OCL_ICD_VENDORS": f"{vendors}/"}


def by_place(rows):
    return {(row["process"], row["launch"], row["arg"], row["when"]): row for row in rows}


def compare(tap, run, types=True):
    expected, found = by_place(run.rows()), by_place(run.json("dumps"))
    assert expected and expected.keys() == found.keys()
    for place, row in found.items():
        assert row["path"], (place, row["skipped"])
        ours, right = (run.path / row["path"]).read_bytes(), (tap.path / expected[place]["file"]).read_bytes()
        same_bytes = ours[12:] == right[12:]
        assert same_bytes, place
        if types:
            assert (row["type"] or "", ours[:12]) == (expected[place]["type"], right[:12]), place


@pytest.mark.parametrize("situation", MEMORY.split())
def test_memory(tap, situation):
    compare(tap, tap.run(BOTH, build(tap, "memory"), situation))


@pytest.mark.parametrize("situation", ORDER.split() + KILLED.split())
def test_order(tap, situation):
    compare(tap, tap.run(BOTH, build(tap, "order"), situation, status=-9 if situation in KILLED.split() else 0))


def test_programs_from_binaries_and_the_answers_about_them(tap):
    program = build(tap, "memory")
    alone = tap.bare(program, "programs")
    run = tap.run(BOTH, program, "programs")
    assert run.stdout == alone.stdout
    print(columns(run.json("dumps"), "launch", "type"))
    # Whether a binary carries argument info is the driver's choice.
    compare(tap, run, types=False)
    assert {row["type"] for row in run.json("dumps") if row["launch"] == 1} == {"u32"}


def test_a_faulting_launch_leaves_its_inputs(tap):
    run = tap.run("--capture stray", build(tap, "order"), "fault", status=None)
    (before,) = (row for row in run.json("dumps") if row["when"] == "before")
    assert np.array_equal(run.array(before, np.uint32), np.arange(1 << 21))


@pytest.mark.parametrize("situation", ["many_arguments", "sub_buffers", "repeats", "svm"])
def test_the_hash_is_the_same_on_the_host_on_pocl_and_on_nvidia(tap, situation):
    def hashes(flags, env=None):
        run = tap.run(flags, program, situation, env=env)
        assert not run.events("gap")
        return {place: row["hash"] for place, row in by_place(run.json("dumps", "--hashes")).items()}

    program = build(tap, "memory")
    # A dump's hash is always taken on the host, unless it repeats an earlier one.
    on_host, on_nvidia, on_pocl = hashes("--dump '*'"), hashes("--hash"), hashes("--hash", pocl(tap))
    assert on_host and all(on_host.values())
    assert on_nvidia == on_host
    assert {place: on_pocl[place] for place in on_host} == on_host


@pytest.mark.parametrize(
    "situation", ["born", "overwritten", "inherited", "among_stale", "among_garbage", "clean", "image", "unaligned"]
)
def test_the_first_nan(tap, situation):
    run = tap.run("--check nan,inf", build(tap, "invalid"), situation)
    keys = ["kind", "launch", "arg", "element", "origin"]
    found = [[row[key] for key in keys] for row in run.events("finding")]
    assert found == [[row[key] for key in keys] for row in run.rows()]
    assert all(f"wrote {row['count']} NaN" in run.stderr for row in run.rows())
    assert run.events("coverage")[-1]["checked_bytes"] > 0
    if situation == "born":
        (result,) = (row for row in run.json("dumps") if row["arg"] == 1)
        assert np.flatnonzero(np.isnan(run.array(result))).tolist() == [100002]


def test_diff_of_pocl_and_nvidia(tap):
    program = build(tap, "memory")
    on_pocl = tap.run(BOTH, program, "sub_buffers", env=pocl(tap))
    on_nvidia = tap.run(BOTH, program, "sub_buffers")
    assert "NVIDIA" in on_nvidia.events("device")[0]["name"] and "NVIDIA" not in on_pocl.events("device")[0]["name"]
    verdict = tap.json("diff", on_pocl.path, on_nvidia.path)[0]
    assert verdict["same"] and verdict["examined"] >= 6


def test_diff_blames_the_first_kernel_that_rounds_differently(tap):
    program = build(tap, "rounding")
    on_pocl, on_nvidia = tap.run(BOTH, program, env=pocl(tap)), tap.run(BOTH, program)
    ours, theirs = (np.array(run.stdout.split(), np.uint32) for run in (on_pocl, on_nvidia))
    verdict = tap.json("diff", on_pocl.path, on_nvidia.path)[0]
    differing = np.flatnonzero(ours != theirs)
    assert (verdict["same"], verdict["launch"], verdict["kernel"]) == (False, 2, "wave")
    assert (verdict["element"], verdict["count"]) == (differing[0], len(differing))
    assert tap.json("diff", on_pocl.path, on_nvidia.path, "--atol", "1e-3")[0]["same"]
