"""`--check nan` blames the kernel that made a NaN, and no other, with no type rule."""

import math
import re

import pytest
from frameworks import UNTUNED_JAX, markers
from harness import columns, python

pytestmark = pytest.mark.parametrize("element", ["f32", "bf16"])
PLANTED = 1234


def blamed(run, kernel):
    assert run.rows() == [{"nans": [PLANTED]}], "the program's own result"
    # In one case the host makes a NaN of its own, and uploads it.
    findings = [it for it in run.json("findings") if it["kind"] == "nan" and "by cuMemcpyHtoD" not in it["reasons"][0]]
    assert len(findings) == 1, columns(findings, "message")
    [finding] = findings
    assert re.search(kernel, finding["kernel"], re.IGNORECASE), finding["message"]
    assert (finding["element"], finding["origin"]) == (PLANTED, "born"), finding["message"]
    return finding


def function_of(run, finding):
    return next(launch["function"] for launch in run.launches() if launch["launch"] == finding["launch"])


@pytest.mark.parametrize(
    ("case", "kernel"),
    [("forward", "sqrt"), ("backward", "div"), ("cublas", "gemm|nvjet"), ("triton", "triton_root"), ("graph", "sqrt")],
)
def test_pytorch(tap, case, kernel, element):
    needs = "torch triton" if case == "triton" else "torch"
    run = tap.run("--check nan", *python("torch_nan.py", case, element, needs=needs))
    finding = blamed(run, kernel)
    *_, before, after = markers(run)
    assert before < finding["launch"] < after
    assert function_of(run, finding).startswith("cuGraphLaunch") == (case == "graph")
    assert any("torch_nan.py" in frame for frame in finding.get("python", [])), finding


def test_the_end_of_a_large_tensor(tap, element):
    run = tap.run("--check nan", *python("torch_nan.py", "large", element, needs="torch"))
    [finding] = run.json("findings")
    # PyTorch splits the work where offsets outgrow 32 bits, and counts from each part's start.
    elements = (3 << 30) // {"f32": 4, "bf16": 2}[element]
    assert "sqrt" in finding["kernel"] and (finding["element"] + 4096 - PLANTED) in (elements, elements // 2), finding


def test_jax(tap, element):
    run = tap.run("--check nan", *python("jax_nan.py", element, needs="jax"), env=UNTUNED_JAX)
    # XLA names a kernel after its last operation, which in bf16 is the way back from f32.
    finding = blamed(run, "sqrt|convert")
    assert finding["launch"] == run.launches()[-4]["launch"], columns(run.launches(), "launch", "kernel")
    assert function_of(run, finding).startswith("cuGraphLaunch")


def test_cupy(tap, element):
    run = tap.run("--check nan", *python("cupy_nan.py", element, needs="cupy"))
    finding = blamed(run, "sqrt")
    assert finding["launch"] == next(launch["launch"] for launch in run.launches() if "sqrt" in launch["kernel"])


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_clean_training_raises_no_alarm(tap, framework, element):
    # One JAX run tunes its kernels, on buffers of random bits.
    env = UNTUNED_JAX if element == "f32" else {}
    run = tap.run("--fail-on error,nan", *python(f"{framework}_clean.py", element, needs=framework), env=env)
    [result] = run.rows()
    assert len(result["losses"]) == 30 and all(map(math.isfinite, result["losses"]))
    assert framework == "jax" or result["stale"], "the pool was meant to hold NaNs"
    alarms = [finding for finding in run.json("findings") if finding["kind"] != "error"]
    assert not alarms, columns(alarms, "message", "reasons")
    coverage = run.events("coverage")[-1]
    checked, unchecked = coverage["checked_bytes"], coverage["unchecked_bytes"]
    # Each step writes at least its logits: 8 x 128 x 128 elements of 2 bytes.
    assert checked > 30 * 8 * 128 * 128 * 2, coverage
    assert checked >= 0.95 * (checked + unchecked), coverage
