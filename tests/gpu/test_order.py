"""`order` and `usage` on real frameworks, and `bounds` and `uninit` inside PyTorch's pool."""

import re

import pytest
from frameworks import HEALTHY_PROGRAMS, UNTUNED_JAX, two_ranks
from harness import columns, python

CHECKS = ("order", "usage", "bounds", "uninit")


def alarms(run):
    return [finding for finding in run.json("findings", "--allow-gaps") if finding["kind"] in CHECKS]


def assert_silent(run):
    assert not alarms(run), columns(alarms(run), "message", "reasons", "site")
    assert run.rows() and run.launches()


def bugs(*args):
    return python("torch_bugs.py", *args, needs="torch triton")


def named_cases(run):
    """The cases that have a line of a finding which is not just likely."""
    places = " ".join(it["site"] for it in alarms(run) if it.get("proven", True))
    lines = [int(line) for line in re.findall(r"torch_bugs.py:(\d+)", places)]
    return {case["name"] for case in run.rows() if any(case["first"] <= line < case["last"] for line in lines)}


@pytest.mark.parametrize("flags", ["order", "order --sync --hash", "bounds", "uninit"])
def test_each_bug_is_named(tap, flags):
    run = tap.run(f"--check {flags}", *bugs(flags.split()[0], "bug"))
    assert named_cases(run) == {case["name"] for case in run.rows()} and len(run.rows()) > 1


@pytest.mark.parametrize("group", ["order", "bounds", "uninit"])
def test_the_fixed_twins_are_silent(tap, group):
    assert_silent(tap.run("--check all", *bugs(group, "fixed")))


def test_all_that_the_sanitizer_finds_is_found(tap):
    theirs = {case["name"] for case in tap.bare(*bugs("order", "bug", "csan")).rows() if case["csan"]}
    assert len(theirs) > 8 and theirs <= named_cases(tap.run("--check order", *bugs("order", "bug")))


def test_lifetimes_are_explained(tap):
    run = tap.run("--check order", *bugs("order", "bug"))
    [reuse] = [it for it in alarms(run) if "handed out again" in it["message"]]
    assert "record_stream" in reuse["reasons"][-1]
    [dead] = [it for it in alarms(run) if "freed after the capture" in it["message"]]
    path, line = dead["other_site"].rsplit(":", 1)
    with open(path) as source:
        assert source.readlines()[int(line) - 1].strip() == "table = table * 2"


@pytest.mark.parametrize(("name", "needs"), HEALTHY_PROGRAMS)
def test_a_healthy_program_is_silent(tap, name, needs):
    assert_silent(tap.run(f"--check {','.join(CHECKS)}", *python("healthy.py", name, needs=needs), env=UNTUNED_JAX))


@pytest.mark.parametrize(("name", "needs"), [("prefetching", "torch"), ("graphs", "torch"), ("cupy_streams", "cupy")])
def test_a_correct_use_of_streams_is_silent(tap, name, needs):
    assert_silent(tap.run(f"--check {','.join(CHECKS)}", *python("many_streams.py", name, needs=needs)))


@pytest.mark.parametrize("script", ["jax_graphs.py", "jax_arrays.py"])
def test_jax_is_silent_while_it_tunes(tap, script):
    assert_silent(tap.run("--check order,usage", *python(script, needs="jax")))


def test_of_two_ranks_only_the_forgotten_wait_is_named(tap):
    run = tap.run(f"--check {','.join(CHECKS)}", *two_ranks("many_streams.py"), "data_parallel", "forget_to_wait")
    found = [(it["operator"], "nccl" in it["other_kernel"], it["proven"]) for it in alarms(run)]
    assert found == [("aten::sum", True, True)] * 2, columns(alarms(run), "message", "reasons", "site")
