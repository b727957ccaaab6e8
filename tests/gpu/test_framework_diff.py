"""Two training runs compare by their hashes."""

from frameworks import markers
from harness import python


def train(tap, variant):
    return tap.run("--hash", *python("torch_seeded.py", variant, needs="torch"))


def test_seeded_runs_are_the_same_at_other_addresses(tap):
    a, b = train(tap, "plain"), train(tap, "moved")
    [said_a], [said_b] = a.rows(), b.rows()
    assert said_a["loss"] == said_b["loss"] and said_a["weight"] != said_b["weight"]
    verdict = tap.json("diff", a.path, b.path)[0]
    assert verdict["same"], verdict
    assert verdict["examined"] > len(a.launches()) > 50, verdict


def test_a_changed_weight_is_found_at_its_first_use(tap):
    a, b = train(tap, "plain"), train(tap, "changed")
    verdict = tap.json("diff", a.path, b.path)[0]
    before, after, *_ = markers(a)
    uses = [buffer["launch"] for buffer in a.events("buffer") if buffer.get("address") == a.rows()[0]["weight"]]
    assert not verdict["same"], verdict
    assert verdict["launch"] == verdict["launch_b"] == min(use for use in uses if use > before) < after, verdict
