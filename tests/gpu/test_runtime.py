"""Programs on the statically linked CUDA runtime, the device report, and the `cust` example."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import PROGRAMS, ROOT, columns, tool

N = 100_000
RAMP = np.arange(N, dtype=np.float32)
on_runtime = pytest.mark.xdist_group("runtime")


def pipeline_sum(start):
    return f"{2 * start * N + N * (N - 1) + N / 2:.1f}"


def place(comment):
    """`file:line` of the line of runtime.cu that ends in this comment."""
    lines = (PROGRAMS / "runtime.cu").read_text().splitlines()
    return f"runtime.cu:{next(at for at, line in enumerate(lines, 1) if line.endswith(f'// {comment}'))} "


def first(rows, **fields):
    matching = [row for row in rows if all(row.get(name) == value for name, value in fields.items())]
    assert matching, f"no row has {fields}:{columns(rows, *fields, 'message')}"
    return matching[0]


def reasons(finding):
    return "\n".join(finding.get("reasons", []))


@pytest.fixture(scope="module")
def runtime(module_tap):
    return module_tap.nvcc("runtime.cu")


@on_runtime
def test_dumps_and_results(tap, runtime):
    run = tap.run("--dump '*' --dump-when both", runtime, "pipeline")
    assert run.stdout == tap.bare(runtime, "pipeline").stdout == pipeline_sum(1) + "\n"
    assert [launch["kernel"] for launch in run.launches()] == ["ramp", "scale<float>", "shift"]
    dumps = run.json("dumps")
    for launch, arg, when, values in [
        (1, 0, "after", RAMP + 1),
        (2, 0, "before", RAMP + 1),
        (2, 1, "after", 2 * RAMP + 2),
        (3, 0, "before", 2 * RAMP + 2),
        (3, 0, "after", 2 * RAMP + 2.5),
    ]:
        dump = first(dumps, launch=launch, arg=arg, when=when)
        assert (dump["type"], dump["width"]) == ("f32", N)
        np.testing.assert_array_equal(run.array(dump), values)
    assert run.json("findings") == []


def test_per_thread_default_streams(tap):
    program = tap.nvcc("runtime.cu", "--default-stream", "per-thread")
    run = tap.run("--dump shift --check nan,bounds,uninit --time", program, "threads")
    assert run.stdout.split() == [pipeline_sum(1000 * thread) for thread in range(4)]
    launches = run.launches()
    assert len(launches) == 12 and len({launch["queue"] for launch in launches}) == 4, launches
    assert all(launch["function"].endswith("_ptsz") for launch in launches), launches
    arrays = sorted((run.array(dump) for dump in run.json("dumps")), key=lambda values: values[0])
    np.testing.assert_array_equal(arrays, [2 * (RAMP + 1000 * thread) + 0.5 for thread in range(4)])
    assert run.json("findings") == []


@on_runtime
def test_everything_on_across_a_reset(tap, runtime):
    run = tap.run("--dump shift --check nan,inf,bounds,uninit --hash --time --programs", runtime, "reset")
    assert run.stdout.split() == [pipeline_sum(0), pipeline_sum(1)]
    np.testing.assert_array_equal([run.array(dump) for dump in run.json("dumps")], [2 * RAMP + 0.5, 2 * RAMP + 2.5])
    assert run.json("findings") == []
    stats = run.json("stats")
    assert first(stats, kind="kernel", name="shift")["timed"] == 2
    assert first(stats, kind="copy", name="cuMemcpyDtoH_v2")["gb_per_s"] > 0
    images = {program["image"] for program in run.events("program")}
    assert any(b"_Z4rampPffi" in next(run.path.glob(f"*/{image}")).read_bytes() for image in images), images


@on_runtime
def test_without_counters_a_late_fault_lists_the_suspects(tap, runtime):
    run = tap.run("--progress off", runtime, "fault")
    assert run.stdout == "cudaErrorIllegalAddress\n"
    fault = first(run.json("findings"), kind="fault")
    assert all(suspect in reasons(fault) for suspect in ["launch 4: spin", "launch 5: scale", "launch 6: shift"]), fault
    assert "launch 3" not in reasons(fault)
    assert place("late wait") in fault["site"]


@on_runtime
def test_sync_names_the_kernel(tap, runtime):
    run = tap.run("--sync --dump 'scale*'", runtime, "fault")
    assert run.stdout == "cudaErrorIllegalAddress\n"
    fault = first(run.json("findings"), kind="fault")
    assert (fault.get("launch"), fault.get("kernel")) == (5, "scale<float>"), fault
    assert "0xdead0000 is in no live allocation" in reasons(fault)
    assert place("wild launch") in fault["site"]
    np.testing.assert_array_equal(run.array(first(run.json("dumps"), launch=5, arg=0, when="before")), 2 * RAMP + 2.5)


@on_runtime
def test_errors_have_reasons_and_call_sites(tap, runtime):
    run = tap.run("", runtime, "errors")
    assert run.stdout == tap.bare(runtime, "errors").stdout
    findings = run.json("findings")
    memory = first(findings, result="CUDA_ERROR_OUT_OF_MEMORY")
    assert "mem" in reasons(memory) and place("huge allocation") in memory["site"], memory
    launch = first(findings, kind="error", kernel="ramp")
    assert "100000" in reasons(launch) and place("much shared memory") in launch["site"], launch
    assert "the driver says" in reasons(launch) + reasons(memory), findings


@on_runtime
def test_write_past_the_end(tap, runtime):
    findings = tap.run("--check bounds", runtime, "overrun").json("findings")
    finding = first(findings, kind="bounds", launch=1, kernel="ramp", arg=0)
    assert finding["offset"] == 4 * N and place("overrun") in finding["site"], finding


@on_runtime
def test_nan_in_a_variable_that_is_passed_by_its_address(tap, runtime):
    run = tap.run("--fail-on nan", runtime, "variable", status=1)
    assert "wrote 5 NaNs" in first(run.json("findings"), kind="nan", launch=2, element=0)["message"]


@on_runtime
def test_capture_holds_the_module_and_its_variables(tap, runtime):
    run = tap.run("--capture shift", runtime, "pipeline")
    capture = first(run.events("launch"), number=3)["capture"]
    assert capture["program"] == first(run.events("program"))["id"] and "obstacle" not in capture, capture
    assert len(run.events("program")) == 1 and set(capture["globals"]) == {"offset", "calls", "table"}, capture
    dumps = run.json("dumps")
    offset, calls = capture["globals"]["offset"], capture["globals"]["calls"]
    assert run.array(first(dumps, arg=offset, when="before")).tolist() == [0.5]
    assert [run.array(first(dumps, arg=calls, when=when), np.int32)[0] for when in ["before", "after"]] == [0, 1]


@on_runtime
def test_info_agrees_with_nvidia_smi(tap, runtime):
    query = "--query-gpu=name,driver_version,compute_cap,memory.total"
    listed = tap.bare("nvidia-smi", query, "--format=csv,noheader,nounits").stdout.splitlines()
    name, driver, capability, mebibytes = listed[0].split(", ")
    devices = [device for device in tap.json("info") if device["api"] == "CUDA"]
    device = first(devices, name=name, type="GPU")
    assert len(devices) == len(listed)
    assert device["version"].endswith(capability) and driver in device["driver_version"], json.dumps(device)
    # nvidia-smi also counts what the driver keeps for itself.
    assert 0.9 < device["global_memory_bytes"] / (int(mebibytes) << 20) <= 1

    run = tap.run("--info", runtime, "pipeline")
    assert f"{name} (in use)" in run.stderr
    assert [device["name"] for device in run.events("device")] == [name]


def test_cust_example(tap):
    example = Path(tool("gputap")).resolve().with_name("cust-api")
    if not example.exists():
        pytest.skip(f"{example} was not built")
    tap.bare(ROOT / "examples/cust/check", tool("gputap"), example)


def test_thrusts_largest_integers_are_no_nans(tap):
    program = tap.nvcc("thrust_fills.cu")
    for mode in ("int", "long"):
        run = tap.run("--check nan", program, mode)
        assert run.stdout == "1\n"
        assert [row for row in run.json("findings", "--allow-gaps") if row["kind"] == "nan"] == []
    run = tap.run("--check nan", program, "quotient")
    assert first(run.json("findings"), kind="nan")["element"] == 0
