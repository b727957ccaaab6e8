"""`gputap memory` under a plain run, held to what the frameworks say of themselves."""

import os

import pytest
from harness import columns, python

MIB = 1 << 20
alone = pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="it fills the GPU, so run it alone with -n 0")


def story(*words, needs="torch"):
    return python("memory_stories.py", *words, needs=needs)


def shown(rows):
    return columns(rows[::-1], "process", "owner", "kind", "bytes", "count", "source", "growth")


def total(rows, **fields):
    return sum(row["bytes"] for row in rows if all(row.get(name) == value for name, value in fields.items()))


def assert_pool_adds_up(rows, told):
    assert total(rows, kind="block") == told["allocated"], shown(rows)
    assert total(rows, owner="PyTorch") == told["reserved"], shown(rows)


@pytest.mark.parametrize("keeps", ["", "loss", "output"])
@pytest.mark.parametrize("flags", ["", "--time"])
def test_only_what_a_loop_keeps_grows(tap, keeps, flags):
    run = tap.run(flags, *story("train", keeps))
    rows = [row for row in run.json("memory") if row["growth"]]
    assert [row["source"] for row in rows] == ([run.rows()[0][keeps]] if keeps else []), shown(rows)
    if flags and keeps == "loss":
        assert rows[0]["growth"]["bytes"] / rows[0]["growth"]["steps"] == pytest.approx(512, rel=0.1)


@pytest.mark.parametrize("allocator", ["backend:native", "expandable_segments:True"])
def test_the_pool_adds_up_after_a_kill(tap, allocator):
    run = tap.run("", *story("killed"), status=None, env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    (told,), rows = run.rows(), run.json("memory", "--at", "end")
    assert_pool_adds_up(rows, told)
    assert [(row["source"], row["count"]) for row in rows if row["kind"] == "block"] == [(told["line"], 2)]


def test_the_drivers_pool_has_lines_too(tap):
    run = tap.run("", *story("killed"), status=None, env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"})
    rows = run.json("memory", "--at", "end")
    assert total(rows, owner="PyTorch", source=run.rows()[0]["line"]) == 140 * MIB, shown(rows)


def test_a_memory_fraction_runs_out_with_no_failed_call(tap):
    run = tap.run("", *story("fraction"), status=1)
    assert "out of memory: PyTorch asked for 1 GiB" in run.stderr and "next: `gputap memory" in run.stderr
    (told,), rows = run.rows(), run.json("memory")
    assert_pool_adds_up(rows, told)
    assert total(rows, at="failure", source=told["kept"]) == 150 * MIB, shown(rows)
    assert "no call of the driver failed" in tap.bare("gputap", "memory", run.path).stdout


def test_each_library_and_the_other_process_are_named(tap):
    run = tap.run("", *story("beside_others", needs="torch jax cupy"), status=1)
    (others, told), rows = run.rows(), run.json("memory", "--at", "failure")
    print(tap.bare("gputap", "memory", run.path).stdout)
    assert_pool_adds_up(rows, told)
    assert total(rows, owner="CuPy", source=others["line"]) == 80 * MIB, shown(rows)
    assert total(rows, owner="JAX") > 100 * MIB, shown(rows)
    assert total(rows, kind="other_process", pid=others["other"]) == 400 * MIB, shown(rows)
    assert total(rows, kind="unaccounted") > 100 * MIB, "two contexts take more than that"


@alone
def test_jax_is_named_where_pytorch_runs_out(tap):
    run = tap.run("", *story("after_jax", needs="torch jax"), status=1)
    print(tap.bare("gputap", "memory", run.path).stdout)
    largest = run.json("memory")[0]
    (device,) = run.events("device")
    assert (largest["owner"], largest["at"]) == ("JAX", "failure")
    assert largest["bytes"] / device["global_memory_bytes"] == pytest.approx(0.75, abs=0.02)
    assert "; JAX held " in run.stderr and "next: `gputap memory" in run.stderr


@alone
def test_a_retried_allocation_is_no_failure(tap):
    run = tap.run("", *python("torch_routine.py", needs="torch"))
    assert "out of memory:" not in run.stderr
    assert {row["at"] for row in run.json("memory")} == {"peak"}
