"""The examples on NVIDIA's OpenCL, and one of them against PoCL."""

from pathlib import Path

import numpy as np
import pytest
from harness import ROOT

pytestmark = pytest.mark.usefixtures("nvidia_opencl")


def test_the_nan_hunt_ends_at_the_same_place(tap):
    run = tap.run("--dump '*'", tap.cc(ROOT / "examples/nan_hunt.c", "-lOpenCL", "-lm"))
    [found] = run.json("nan")
    assert [found[name] for name in ("launch", "arg", "x", "y", "origin")] == [8, 1, 40, 17, "born"], found


def test_pocl_and_nvidia_part_only_by_rounding(tap):
    pocl = Path("/etc/OpenCL/vendors/pocl.icd")
    if not pocl.exists():
        pytest.skip("PoCL is not installed")
    (tap.path / "pocl").mkdir()
    (tap.path / "pocl/pocl.icd").write_text(pocl.read_text())
    program = tap.cc(ROOT / "examples/nan_hunt.c", "-lOpenCL", "-lm")
    a = tap.run("--dump '*'", program, "--fixed", env={"OCL_ICD_VENDORS": f"{tap.path}/pocl/"})
    b = tap.run("--dump '*'", program, "--fixed")
    print(tap.bare("gputap", "diff", a.path, b.path, status=None).stdout)

    [exact] = tap.json("diff", a.path, b.path)
    dumps = zip(a.json("dumps"), b.json("dumps"), strict=True)
    counts = [(ours["launch"], int(np.sum(a.array(ours) != b.array(theirs)))) for ours, theirs in dumps]
    assert (exact["launch"], exact["count"]) == next((pair for pair in counts if pair[1]), (None, 0)), exact
    assert any(change["what"] == "device platform" and "NVIDIA" in change["b"] for change in exact["setup"]), exact

    # OpenCL allows sqrt 3 ULP, and a contraction in each of six steps.
    [close] = tap.json("diff", a.path, b.path, "--ulp", 16)
    assert (close["same"], close["examined"], close["passed_over"]) == (True, 36, 0), close
