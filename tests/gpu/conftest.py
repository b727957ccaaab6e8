"""The fixtures of the GPU tests. What they hand out is in harness.py."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Tap  # noqa: E402


@pytest.fixture
def tap(tmp_path: Path) -> Tap:
    return Tap(tmp_path)


@pytest.fixture(scope="module")
def module_tap(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Tap:
    """For a run that several tests read. Give those one `pytest.mark.xdist_group`, so that it is made once."""
    return Tap(tmp_path_factory.mktemp(request.path.stem))


@pytest.fixture
def nvidia_opencl(tap: Tap) -> None:
    """Makes NVIDIA's the only OpenCL platform of the programs that `tap` starts."""
    vendors = tap.path / "vendors"
    vendors.mkdir()
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    # The Khronos loader puts the drivers in OCL_ICD_FILENAMES before those of the folder.
    inherited = {name: tap.environment.pop(name) for name in list(tap.environment) if name.startswith("OCL_ICD_")}
    tap.environment["OCL_ICD_VENDORS"] = f"{vendors}/"
    devices = [row["name"] for row in tap.json("info") if row["api"] == "OpenCL"]
    assert devices and all("NVIDIA" in name for name in devices), (devices, inherited)
