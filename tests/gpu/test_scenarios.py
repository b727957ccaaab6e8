"""The scenarios of tests/cuda on the real driver, with the expectations that they have on the stand-in."""

import fcntl
import os
import re
import sys

import pytest
from harness import ROOT, Tap, tool

SOURCES = ROOT / "tests/cuda"
SKIPPED = 77
VARIANTS = {"DUMPS": ["dumps", "checks"], "WITH": ["plain", "checks"], "BUG": ["bug", "fixed"]}
VARIANTS |= {"ORDER": VARIANTS["BUG"], "ORDERED": ["alone", "beside"]}
SCENARIOS = [
    (name, variant)
    for source in sorted(SOURCES.glob("programs/*.cpp"))
    for macro, name in re.findall(rf"^({'|'.join(VARIANTS)})\((\w+)", source.read_text(), re.MULTILINE)
    for variant in VARIANTS[macro]
]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """Built once, in a folder that all workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "scenarios"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Tap(folder).bare(tool("make"), "-s", "-j8", "-C", SOURCES, "gpu", f"OUT={folder}", f"NVCC={tool('nvcc')}")
    return folder / "scenarios"


@pytest.mark.parametrize(("name", "variant"), SCENARIOS)
def test_scenario(tap, program, name, variant):
    checked = tap.bare(sys.executable, SOURCES / "scenario_check.py", "gputap", program, name, variant, status=None)
    (tap.path / "run.log").write_text(checked.stderr)
    if checked.status == SKIPPED:
        pytest.skip(checked.stderr.strip())
    if checked.status != 0:
        pytest.fail(checked.stderr[:5000], pytrace=False)


def test_the_device_hashes_as_the_host_does(tap, program):
    def hashes(flags):
        rows = tap.run(flags, program, "odd_regions", "plain").json("dumps", "--hashes")
        return [row["hash"] for row in rows]

    # A dump of new content is hashed as it is written.
    on_device, on_host = hashes("--hash"), hashes("--dump '*'")
    assert on_device == on_host and len(set(on_host)) == 24


@pytest.mark.parametrize("seed", range(50))
def test_a_fault_at_a_seeded_place_is_named(tap, program, seed):
    check = [sys.executable, SOURCES / "scenario_check.py", "gputap", program]
    tap.bare(*check, "fault_among_thousands", "bug", env={"SEED": str(seed)})
