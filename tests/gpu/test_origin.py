"""Findings name their line of Python and their NVTX ranges."""

from harness import PROGRAMS, python


def place(comment):
    path = PROGRAMS / "origin.py"
    lines = path.read_text().splitlines()
    return f"{path}:{next(at for at, line in enumerate(lines, 1) if line.endswith(f'# {comment}'))}"


def test_a_nan_in_pytorch_has_its_python_stack_and_ranges(tap):
    run = tap.run("--check nan", *python("origin.py", needs="torch"))
    assert run.stdout == "4096\n"
    (finding,) = [finding for finding in run.json("findings") if finding["kind"] == "nan"]
    assert finding["python"] == [f"{place('guilty')} in layer", f"{place('caller')} in <module>"]
    assert finding["site"].startswith(f"{place('guilty')} in layer, through ")
    assert finding["nvtx"] == ["step", "forward"]
