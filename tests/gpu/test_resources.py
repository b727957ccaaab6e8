"""A graph's loop, and arrays of every shape, through the CUDA runtime and CuPy."""

import numpy as np
import pytest
from harness import python

WIDTH, HEIGHT, DEPTH = 20, 6, 5
pytestmark = pytest.mark.xdist_group("resources")


@pytest.fixture(scope="module")
def program(module_tap):
    return module_tap.nvcc("resources.cu")


def dumps_after(run):
    return {(row["launch"], row["arg"], row["arg_offset"]): row for row in run.json("dumps") if row["when"] == "after"}


def test_the_body_of_a_loop_is_dumped_after_its_last_round(tap, program):
    run = tap.run("--dump '*' --check nan", program, "loop")
    assert run.stdout == "10\n"
    assert [launch["kernel"] for launch in run.launches()] == ["start", "grow"]
    np.testing.assert_array_equal(run.array(dumps_after(run)[2, 0, None]), np.arange(64) + 10)
    assert "has a loop" in tap.bare("gputap", "nan", run.path, status=2).stderr + run.stderr


@pytest.mark.parametrize("flags", ["", "--check all --values"])
def test_volumes_layers_mipmaps_and_rows(tap, program, flags):
    run = tap.run(f"--dump '*' {flags}", program, "arrays")
    place = (1 * HEIGHT + 2) * WIDTH + 3
    assert run.stdout == f"{place} {(4 * place + 1) % 256} {WIDTH} {2 * WIDTH + 3}\n"
    dumps = dumps_after(run)
    volume, layers, mipmap, pitched = (dumps[1, 0, offset] for offset in (8, 16, 24, 32))
    count = WIDTH * HEIGHT * DEPTH
    assert (volume["type"], volume["shape"], layers["type"]) == ("f32", [DEPTH, HEIGHT, WIDTH], "u8x4")
    np.testing.assert_array_equal(run.array(volume), np.arange(count))
    np.testing.assert_array_equal(run.array(layers, np.uint8), np.arange(4 * count) % 256)
    np.testing.assert_array_equal(run.array(mipmap), np.arange(WIDTH * HEIGHT))
    assert pitched["shape"] == [HEIGHT, WIDTH]
    np.testing.assert_array_equal(run.array(pitched)[-WIDTH:], np.arange(WIDTH) + (HEIGHT - 1) * WIDTH)
    np.testing.assert_array_equal(run.array(dumps[2, 0, None]), np.arange(WIDTH * HEIGHT // 4))
    assert [row for row in run.json("findings") if row["kind"] != "leak"] == []


def test_a_nan_in_a_texture_of_cupy_is_traced_to_its_kernel(tap):
    run = tap.run("--check nan", *python("cupy_texture.py", needs="cupy"))
    (found,) = run.json("findings")
    assert (found["kind"], found["element"]) == ("nan", 1000 * 2048 + 37) and "sqrt" in found["kernel"]
    assert "sample" in tap.bare("gputap", "nan", run.path, status=1).stdout
