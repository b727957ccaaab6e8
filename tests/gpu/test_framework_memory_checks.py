"""`bounds` and `uninit` find nothing in correct programs of PyTorch, JAX and CuPy."""

import pytest
from frameworks import UNTUNED_JAX
from harness import columns, python

PROGRAMS = {"torch": ["torch_clean.py", "f32"], "jax": ["jax_clean.py", "f32"], "cupy": ["cupy_arrays.py"]}


@pytest.mark.parametrize("framework", PROGRAMS)
def test_no_false_finding(tap, framework):
    command = python(*PROGRAMS[framework], needs=framework)
    run = tap.run("--check bounds,uninit", *command, env=UNTUNED_JAX)
    # That function reads an empty tensor back on purpose.
    alarms = [it for it in run.json("findings", "--allow-gaps") if "leave_nans_in_the_pool" not in it.get("site", "")]
    assert not alarms, columns(alarms, "message", "reasons", "site")
    # Only PyTorch tells where its tensors lie.
    verdict = tap.bare("gputap", "findings", run.path, status=None)
    assert ("the inside of a framework's pool cannot be guarded" in verdict.stderr) == (framework != "torch")
    assert run.rows()


@pytest.mark.parametrize("framework", ["jax", "cupy"])
def test_no_false_finding_with_guards_around_each_array(tap, framework):
    run = tap.run(
        "--check bounds,uninit --exact-extents", *python(*PROGRAMS[framework], needs=framework), env=UNTUNED_JAX
    )
    alarms = [finding for finding in run.json("findings") if finding["kind"] != "error"]
    assert not alarms, columns(alarms, "message", "reasons", "site")
    assert run.rows() and "framework's pool" not in run.stderr
