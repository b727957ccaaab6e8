"""The stress tests' program on a real driver. Each launch adds 1 to its lane's floats."""

from collections import Counter

import numpy as np
import pytest
from harness import ROOT


@pytest.fixture(params=["CUDA", "OpenCL"])
def steps(request, tap):
    source = ROOT / "tests/stress/programs/steps.c"
    if request.param == "CUDA":
        return tap.nvcc(source, "-DCUDA", "-cudart", "none", "-lcuda")
    request.getfixturevalue("nvidia_opencl")
    return tap.cc(source, "-pthread", "-lOpenCL")


def checked_dumps(run):
    launches = Counter()
    for row in run.json("dumps"):
        launches[row["memory"]] += 1
        np.testing.assert_array_equal(run.array(row, np.float32), launches[row["memory"]])
    return sum(launches.values())


def test_sixteen_threads_fork_while_they_launch(tap, steps):
    if tap.bare(steps, "storm=4", status=None).status != 0:
        pytest.skip("the bare driver does not answer a forked child")
    assert checked_dumps(tap.run("--dump '*' --time --check nan", steps, "storm=4")) == 64


def test_exit_handlers_and_exit_without_them(tap, steps):
    assert checked_dumps(tap.run("--dump '*'", steps, "open=1000", "atexit", "launch=2")) == 5
    assert checked_dumps(tap.run("--dump '*'", steps, "open=1000", "rounds=2", "_exit=7", status=7)) == 6


def test_a_hundred_thousand_launches(tap, steps):
    run = tap.run("--dump '*' --launches 100000 --check nan", steps, "open=8", "launch=100000", "print")
    [row] = run.json("dumps")
    np.testing.assert_array_equal(run.array(row, np.float32), 100_000)


def test_a_buffer_over_four_gibibytes(tap, steps):
    floats = 2**30 + 4
    run = tap.run("--dump '*' --types '*:0=u8'", steps, f"open-huge={floats}", "launch=1", "print")
    [row] = run.json("dumps")
    parts = [np.memmap(run.path / part, np.float32, "r", offset=12) for part in row["parts"]]
    assert (sum(map(len, parts)), parts[0][0], parts[-1][-1]) == (floats, 1, 7)
