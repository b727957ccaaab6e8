"""Launches are labelled in their program's own terms, and buffers are its tensors."""

import itertools
import re
import sys

import numpy as np
import pytest
from frameworks import UNTUNED_JAX
from harness import ROOT, columns, python

sys.path.append(str(ROOT / "tests/torch"))

from judge import disagreements  # noqa: E402

CASES = ROOT / "tests/torch/cases.py"
OWN_MODELS = ["plain", "accumulated", "checkpointed", "reentrant", "two_models", "closure", "ddp", "fsdp", "fsdp2"]
NEEDS = {"llama": "torch transformers", "resnet": "torch timm", "swin": "torch timm"}


def case(name):
    return python(CASES, name, needs=NEEDS.get(name, "torch"))


def labelled(tap, flags, name, status=0, needs="torch"):
    run = tap.run(flags, *python("torch_labels.py", name, needs=needs), status=status)
    return run, {name: line for row in run.rows() for name, line in row.items()}


@pytest.mark.parametrize("name", [*OWN_MODELS, *NEEDS])
def test_labels_agree_with_the_profiler(tap, name):
    run = tap.run("--modules *", *case(name))
    truths = run.rows()
    wrong = disagreements(truths, run.launches(), CASES)
    inside = [truth["phase"] for truth in truths if truth.get("module") is not None]
    print(
        f"{len(wrong)} of {len(truths)} differ; {inside.count('forward')} forward, {inside.count('backward')} backward"
    )
    assert min(inside.count("forward"), inside.count("backward")) > 20
    assert wrong[:6] == []


@pytest.mark.parametrize("name", ["fsdp2", *NEEDS])
def test_a_models_buffers_are_its_tensors(tap, name):
    run = tap.run("--check nan --hash --steps 1- --fail-on nan", *case(name))
    rows = [row for row in run.json("dumps", "--hashes") if not row["skipped"]]
    # A pointer into the middle of a tensor has no shape. Libraries have some, into their tables of integers.
    shapeless = [row for row in rows if row["shape"] is None and row["type"] != "i64"]
    assert len(shapeless) < len(rows) / 100, columns(shapeless, "operator", "kernel", "arg", "arg_offset", "bytes")
    updates = [row for row in rows if row["operator"] == "aten::_foreach_lerp_"]
    roles = {(row["tensor"] and row["tensor"].rsplit(".", 1)[1], row["role"]) for row in updates}
    assert roles == {("exp_avg", "both"), ("grad", "read")}
    # A large tensor takes several launches, but no launch lists one that an earlier launch has finished with.
    order = [row["tensor"] for row in updates if row["step"] == 1 and row["role"] == "both"]
    assert len(list(itertools.groupby(order))) == len(set(order))


def test_a_nan_in_backward_has_its_forward_line_and_its_index(tap):
    run, lines = labelled(tap, "--check nan", "backward")
    [finding] = run.json("findings")
    assert finding["source"] == lines["root"] and finding["site"].startswith(lines["root"])
    words = r"step 2, backward, 0, SqrtBackward0 \(launch \d+\) wrote 1 NaN to f32\[4, 6, 8\], the first at \[2, 5, 3\]"
    assert re.fullmatch(words, finding["message"])


def test_a_view_is_exported_with_its_shape(tap):
    run, _ = labelled(tap, "--dump *neg*", "view")
    [row] = run.json("dumps")
    assert (row["shape"], row["role"], row["operator"]) == ([3, 3, 3], "both", "aten::neg_")
    tap.bare("gputap", "export", run.path, "--launch", row["launch"], "-o", "view.npy")
    expected = -np.arange(4 * 6 * 8, dtype=np.float32).reshape(4, 6, 8)[1:, ::2, 2:5].transpose(2, 1, 0)
    np.testing.assert_array_equal(np.load(tap.path / "view.npy"), expected)


@pytest.mark.parametrize("flags", ["--hash", "--hash --steps 3"])
def test_a_graphs_nodes_keep_their_labels_and_each_replay_is_a_step(tap, flags):
    run, lines = labelled(tap, flags, "graph")
    nodes = [launch for launch in run.launches() if launch["function"].startswith("cuGraphLaunch")]
    twins = [(node["step"], node["module"]) for node in nodes if "clamp" in node["kernel"]]
    assert twins == [(step, f"twins.{twin}") for step in (1, 2, 3) for twin in (0, 1)]
    assert {node["source"] for node in nodes if node["module"] == "root"} == {lines["root"]}
    roots = [row for row in run.json("dumps", "--hashes", "--modules", "root", "--steps", "3")]
    assert sorted((row["role"], row["shape"]) for row in roots) == [("read", [32, 64]), ("written", [32, 64])]


def test_a_compiled_kernel_names_what_it_fuses(tap):
    run, lines = labelled(tap, "--hash", "compiled", needs="torch triton")
    rows = [row for row in run.json("dumps", "--hashes") if row["kernel"].startswith("triton") and not row["skipped"]]
    forward = [row for row in rows if row["phase"] == "forward" and "aten::sqrt" in row["operator"]]
    assert forward and {"operator": "aten::sqrt", "source": lines["root"]} in forward[-1]["fused"], rows[:1]
    assert any(row["shape"] == [32, 64] and row["role"] != "read" for row in forward)
    assert any(row["phase"] == "backward" and "aten::div" in row["operator"] for row in rows)


@pytest.mark.parametrize("flags", ["--time", "--hash --steps 5"])
def test_a_step_that_the_scaler_skips_counts(tap, flags):
    run, _ = labelled(tap, flags, "scaled")
    assert [launch["step"] for launch in run.launches() if "cos_kernel" in launch["kernel"]] == list(range(6))


def test_nvtx_ranges_are_steps_and_modules(tap):
    run, _ = labelled(tap, "--step-at frame*", "ranges")
    found = [(launch["step"], launch["module"]) for launch in run.launches() if launch["operator"] == "aten::cos"]
    assert found == [(step, "solve.pressure") for step in range(3)]


def test_tritons_arguments_have_names_and_types(tap):
    run, lines = labelled(tap, "--sync --dump poke", "triton_fault", status=1, needs="torch triton")
    [fault] = [finding for finding in run.json("findings") if finding["kind"] == "fault"]
    assert (fault["operator"], fault["source"]) == ("poke", lines["launch"])
    reasons = "\n".join(fault["reasons"])
    assert all(part in reasons for part in ["target = f16[16, 8]", "distance = 5000000000000", "value = 1.5"]), reasons
    assert {(row["tensor"], row["type"]) for row in run.json("dumps")} == {("target", "f16")}


def test_cupys_arrays_have_their_extents_and_types(tap):
    run = tap.run("--hash --check nan --fail-on nan", *python("cupy_views.py", needs="cupy"))
    rows = run.json("dumps", "--hashes")

    def arrays(kernel):
        return {(row["type"], tuple(row["shape"] or ()), row["bytes"]) for row in rows if kernel in row["kernel"]}

    assert arrays("cupy_multiply") == {("f64", (30, 7), 30 * 7 * 8)}
    assert arrays("cupy_negative") == {("f16", (2, 4, 3), (20 + 15 + 2 + 1) * 2), ("f16", (2, 4, 3), 24 * 2)}
    assert ("c64", (64, 33), 64 * 33 * 8) in arrays("")
    assert all("cupy_views.py" in row["source"] for row in rows)


def test_a_flax_models_launches_have_their_name_stacks(tap):
    program = python("flax_labels.py", needs="flax optax")
    run = tap.run("--hash --check nan --fail-on nan --step-at train --steps 1-", *program, env=UNTUNED_JAX)
    instructions = {row["operator"]: row for row in run.rows()}
    launches = [launch for launch in run.launches() if launch["step"] == 1]
    assert any(launch["function"].startswith("cuGraphLaunch") for launch in launches)
    assert {launch["operator"] for launch in launches} == set(instructions)
    inside = [launch for launch in launches if "(Net)" in (instructions[launch["operator"]]["name"] or "")]
    print(f"{len(inside)} of {len(launches)} launches are inside the model")
    assert len(inside) > 100
    for launch in inside:
        name = instructions[launch["operator"]]["name"]
        assert launch["module"] == "Net" + name.split("(Net)")[1].lstrip(")").rsplit("/", 1)[0], name
        assert launch["phase"] == ("backward" if "transpose(jvp" in name else "forward")
        assert "flax_labels.py" in launch["source"]
    fusions = [row for row in run.json("dumps", "--hashes") if instructions[row["operator"]]["opcode"] == "fusion"]
    shapeless = [row for row in fusions if row["shape"] is None]
    assert len(shapeless) < len(fusions) / 20, columns(shapeless, "operator", "kernel", "arg")
    assert all(row["shape"] in instructions[row["operator"]]["shapes"] for row in fusions if row["role"] == "written")


def test_a_nan_in_a_fusion_has_the_users_line(tap):
    run = tap.run("--check nan", *python("jax_distance.py", needs="jax"))
    [finding] = run.json("findings")
    assert (finding["source"], finding["phase"]) == (run.rows()[0]["line"], "backward"), finding
    assert finding["message"].endswith("to f32[100, 3], the first at [41, 0]")
