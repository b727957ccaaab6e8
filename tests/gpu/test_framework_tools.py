"""torch.profiler and NCCL work under gputap, and the profiler agrees with it."""

import pytest
from frameworks import markers
from harness import columns, python

one_profile = pytest.mark.xdist_group("profile")


@pytest.fixture(scope="module")
def profiled(module_tap):
    return module_tap.run("--time", *python("torch_profiled.py", needs="torch"))


def profiled_kernels(run):
    """The names of those between the markers."""
    names = [event["name"] for event in run.rows() if event["kind"] == "kernel"]
    before, after = (at for at, name in enumerate(names) if "spin_kernel" in name)
    return names[before + 1 : after]


def shortest(run, word):
    """Other tests share the GPU, so only the shortest time is the work's own."""
    return min(event["ns"] for event in run.rows() if word in event["name"])


@one_profile
def test_as_many_launches_as_the_profiler_sees(profiled):
    before, after = markers(profiled)
    assert after - before - 1 == len(profiled_kernels(profiled)) > 50


@one_profile
def test_kernel_times_agree_with_the_profiler(profiled):
    [row] = [row for row in profiled.json("stats") if row["kind"] == "kernel" and "atan" in row["name"]]
    assert row["count"] == row["timed"] == 20, row
    assert row["min_ns"] == pytest.approx(shortest(profiled, "atan"), rel=0.1)


@one_profile
def test_copy_times_agree_with_the_profiler(profiled):
    copies = [row for row in profiled.json("stats") if row["kind"] == "copy"]
    downloads = [row for row in copies if row["bytes"] == 10 * (64 << 20)]
    assert len(downloads) == 1, columns(copies, "name", "count", "bytes")
    assert downloads[0]["min_ns"] == pytest.approx(shortest(profiled, "DtoH"), rel=0.1)


def test_the_profiler_works_beside_the_nan_check(tap):
    run = tap.run("--check nan", *python("torch_profiled.py", needs="torch"))
    assert sum("atan" in name for name in profiled_kernels(run)) == 20
    assert run.events("coverage")[-1]["checked_bytes"] >= 20 * (512 << 20)
    alarms = [finding for finding in run.json("findings") if finding["kind"] != "error"]
    assert not alarms, columns(alarms, "message")


def test_a_single_rank_nccl_job(tap):
    run = tap.run("--check nan --hash", *python("torch_nccl.py", needs="torch"), env={"NCCL_SOCKET_IFNAME": "lo"})
    assert run.rows() == [{"gathered": 3 * 1023 * 1024 / 2, "gradient": 2 * 8 * 64}]
    launches = run.launches()
    assert any("onerank" in launch["kernel"].lower() for launch in launches), columns(launches, "kernel")
    alarms = [finding for finding in run.json("findings") if finding["kind"] != "error"]
    assert not alarms, columns(alarms, "message")
