"""The libraries' routine failures are expected, and change no status."""

import os
import sys

import pytest
from harness import columns, python


def test_an_nccl_job_has_no_error(tap):
    run = tap.run("--fail-on error", *python("torch_nccl.py", needs="torch"), env={"NCCL_SOCKET_IFNAME": "lo"})
    assert "-arch=" not in run.stderr and "CUDA error" not in run.stderr
    rows = run.json("findings", "--all")
    assert all(row["expected"] for row in rows), columns(rows, "message", "site")


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="it fills the GPU, so run it alone with -n 0")
def test_a_retried_allocation_and_cufft_at_exit_are_no_errors(tap):
    run = tap.run("--fail-on error", *python("torch_routine.py", needs="torch"))
    assert run.rows() == [{"retries": 1, "total": 1024.0}]
    rows = run.json("findings", "--all")
    assert any(row["result"] == "CUDA_ERROR_OUT_OF_MEMORY" for row in rows), columns(rows, "message", "site")
    assert all(row["expected"] for row in rows), columns(rows, "message", "site")


def test_expandable_segments_have_no_error(tap):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    tap.run("--fail-on error", *python("memory_stories.py", "train", "", needs="torch"), env=env)


def test_bindings_for_a_newer_cuda_raise_no_error(tap):
    pytest.importorskip("cuda.bindings")
    run = tap.run("", sys.executable, "-c", "from cuda.bindings import driver; driver.cuInit(0)")
    assert run.json("findings") == []
