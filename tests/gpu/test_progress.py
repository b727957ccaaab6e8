"""A plain run names the launch that faults or hangs, and `--gpu-core` the line inside it."""

import signal

from harness import PROGRAMS, columns, python


def line_of(comment):
    lines = (PROGRAMS / "torch_faults.py").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"torch_faults.py:{number}"


def fault_of(tap, name, flags=""):
    run = tap.run(flags, *python("torch_faults.py", name, needs="torch triton"), status=None)
    [fault] = [it for it in run.json("findings") if it["kind"] == "fault"]
    assert (fault["source"] or "").endswith(line_of(f"guilty {name}")), fault
    return fault, "\n".join(fault["reasons"])


def test_an_assertion_has_its_line_and_text(tap):
    _, reasons = fault_of(tap, "lookup")
    assert "the assertion `" in reasons and "failed in block [" in reasons


def test_an_assertion_picks_its_kernel_out_of_a_graph(tap):
    fault, reasons = fault_of(tap, "graphed")
    assert "gather" in fault["kernel"] and "the only launch that was running the assertion's kernel" in reasons


def test_saved_inputs_give_the_index(tap):
    _, reasons = fault_of(tap, "lookup", "--sync --dump '*gather*,*index*'")
    assert "holds 1000 at" in reasons and "outside the 1000 " in reasons


def test_a_triton_kernel_has_its_typed_arguments(tap):
    fault, reasons = fault_of(tap, "wild")
    assert fault["kernel"] == "spread" and f"argument 1 long stride = {1 << 36}" in reasons and "2^31" in reasons


def test_the_core_file_has_the_line_inside_the_kernel(tap):
    fault, _ = fault_of(tap, "wild", "--gpu-core")
    assert fault["core"]["block"] == [0, 0, 0] and fault["core"]["line"].endswith(line_of("inside")), fault


def test_a_killed_program_names_the_kernel_that_hung(tap):
    run = tap.run("", *python("torch_faults.py", "hang", needs="torch triton"), status=-signal.SIGKILL)
    launches = [it for it in run.json("findings") if "launch" in it]
    assert len(launches) == 1, columns(launches, "message")
    assert "spin_kernel" in launches[0]["kernel"] and launches[0]["source"].endswith(line_of("guilty hang"))
