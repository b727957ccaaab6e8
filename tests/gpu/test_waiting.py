"""Kernels that wait for a peer or for the host end as they do without gputap."""

import pytest
from frameworks import two_ranks
from harness import columns, python


def losses(output):
    return {row["rank"]: row["losses"] for row in output.rows()}


@pytest.mark.parametrize("flags", ["--sync", "--dump *", "--hash --time", "--check nan,bounds,uninit"])
def test_two_nccl_ranks_train_alike(tap, flags):
    bare = losses(tap.bare(*two_ranks()))
    run = tap.run(f"{flags} --fail-on error", *two_ranks())
    assert losses(run) == bare and len(bare) == 2
    assert any("AllReduce" in launch["kernel"] for launch in run.launches())
    findings = tap.bare("gputap", "findings", run.path, "--json", "--allow-gaps").rows()
    assert not findings, columns(findings, "message")


def test_a_finding_after_a_collective_is_in_none_of_its_ranges(tap):
    run = tap.run("--fail-on nan", *two_ranks(), env={"PLANT_NAN": "1"}, status=1)
    [finding] = run.json("findings")
    assert "sqrt" in finding["kernel"] and not finding.get("nvtx"), finding


def test_two_healthy_ranks_are_clean(tap):
    tap.run("--fail-on error,nan", *two_ranks())


@pytest.mark.parametrize("flags", ["--hash", "--sync", "--dump * --dump-limit 64M"])
def test_xlas_tuner_can_time_its_kernels(tap, flags):
    run = tap.run(flags, *python("jax_clean.py", "bf16", needs="jax"))
    assert any("DelayKernel" in launch["kernel"] for launch in run.launches()), "XLA was meant to tune"
    assert "Delay kernel timed out" not in run.stderr
