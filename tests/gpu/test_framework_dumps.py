"""A dump is the framework's tensor: its bytes, its extent and its type."""

import functools
import hashlib

import pytest
from frameworks import UNTUNED_JAX, dumps_by_address
from harness import python

NEEDS = {"torch": "torch triton", "cupy": "cupy", "jax": "jax"}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def cases(*names):
    return pytest.mark.parametrize("case", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names])


def program(case):
    framework = case.split("-")[0]
    return python(f"{framework}_arrays.py", needs=NEEDS[framework])


@functools.cache
def record(tap, case):
    """The run, and what the program says of each array, with its last dump."""
    flags = "--dump '*' --exact-extents" if case.endswith("exact") else "--dump '*'"
    run = tap.run(flags, *program(case), env=UNTUNED_JAX | (EXPANDABLE if case.endswith("expandable") else {}))
    dumps = dumps_by_address(run)
    assert len(run.rows()) >= 6
    assert [array["name"] for array in run.rows() if array["address"] not in dumps] == [], "these have no dump"
    return run, [(array, dumps[array["address"]][-1]) for array in run.rows()]


def assert_all(arrays, holds):
    wrong = [
        f"{array['name']} ({array['bytes']} B of {array['type']}): launch {dump['launch']} {dump['kernel'][:90]} "
        f"has {dump['bytes']} B of {dump['type']} by {dump['type_source']}, exact={dump['exact']}"
        for array, dump in arrays
        if not holds(array, dump)
    ]
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)


@cases("torch", "torch-expandable", "torch-exact", "cupy", "cupy-exact", "jax", "jax-exact")
def test_dumps_equal_the_frameworks_copies(module_tap, case):
    run, arrays = record(module_tap, case)

    def is_equal(array, dump):
        return hashlib.sha256(run.content(dump)[: array["bytes"]]).hexdigest() == array["sha256"]

    assert_all(arrays, is_equal)


@cases("torch", "torch-expandable")
def test_pytorch_extents_are_its_blocks(module_tap, case):
    run, arrays = record(module_tap, case)
    assert_all(arrays, lambda array, dump: dump["exact"] and 0 <= dump["bytes"] - array["bytes"] < 512)
    assert case == "torch" or run.json("log", "--filter", "cuMemMap"), "the segments were meant to be expandable"


@cases("cupy", "jax")
def test_extents_in_other_pools_are_near_and_marked(module_tap, case):
    _, arrays = record(module_tap, case)
    assert_all(arrays, lambda array, dump: dump["bytes"] <= 2 * array["bytes"] + (1 << 20))
    # CuPy rounds its allocations up to 512 bytes.
    assert_all(arrays, lambda array, dump: not dump["exact"] or dump["bytes"] - array["bytes"] < 512)


@cases("torch-exact", "cupy-exact", "jax-exact")
def test_exact_extents(module_tap, case):
    run, arrays = record(module_tap, case)
    assert "--exact-extents set" in run.stderr
    assert_all(arrays, lambda array, dump: dump["exact"] and dump["bytes"] == array["bytes"])


@cases("torch", "cupy", "jax")
def test_types(module_tap, case):
    _, arrays = record(module_tap, case)
    assert_all(arrays, lambda array, dump: dump["type"] == array["type"] and dump["type_source"])


@cases("torch", "cupy", "jax")
def test_results_are_unchanged(module_tap, case):
    def results(output):
        return {array["name"]: array["sha256"] for array in output.rows()}

    run, _ = record(module_tap, case)
    assert results(run) == results(module_tap.bare(*program(case), env=UNTUNED_JAX))
