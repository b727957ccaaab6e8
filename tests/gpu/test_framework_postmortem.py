"""`nan` and `diff` on PyTorch's dumps, whose memory comes from a pool."""

import pytest
from frameworks import markers
from harness import python

BOTH = "--dump '*' --dump-when both"


@pytest.mark.parametrize("flags", [BOTH, "--dump '*'"])
def test_nan_blames_the_square_root(tap, flags):
    run = tap.run(flags, *python("torch_nan.py", "forward", "bf16", needs="torch"))
    print(tap.bare("gputap", "nan", run.path, status=1).stdout)
    [found] = run.json("nan")
    assert "sqrt" in found["kernel"], found
    assert (found["element"], found["count"], found["type"], found["origin"]) == (1234, 1, "bf16", "born"), found
    assert [given["value"] for given in found["inputs"]] == [-2], found
    assert len(found["spread"]) >= 2, found


def test_seeded_training_has_no_nan_and_parts_only_at_a_changed_weight(tap):
    plain, moved, changed = (
        tap.run(BOTH, *python("torch_seeded.py", variant, needs="torch")) for variant in ("plain", "moved", "changed")
    )
    # Its deterministic mode fills every new tensor with NaN.
    [clean] = plain.json("nan")
    assert clean["verdict"] == "clean" and clean["stale"] > 0 and clean["examined"] > 400, clean
    [same] = tap.json("diff", plain.path, moved.path)
    assert same["same"] and same["examined"] > 400, same

    print(tap.bare("gputap", "diff", plain.path, changed.path, status=1).stdout)
    [parted] = tap.json("diff", plain.path, changed.path)
    before, after, *_ = markers(plain)
    weight = parted["earlier_input"] or parted
    assert before < weight["launch"] <= parted["launch"] < after and parted["inputs_equal"] is not True, parted
    # Only one of the 64 outputs of each of the 96 rows has that weight in it.
    assert 0 < parted["count"] <= 96, parted
