"""`gputap nan` names the cause of a NaN in real models, and healthy programs have none."""

import math
import os

import numpy as np
import pytest
from frameworks import HEALTHY_PROGRAMS, UNTUNED_JAX, two_ranks
from harness import columns, python


def hunt(tap, story, status=1):
    run = tap.run("--fail-on nan", *python("nan_stories.py", story, needs="torch"), status=status)
    print(tap.bare("gputap", "nan", run.path, status=status).stdout)
    return run, run.json("nan")[0]


def test_an_overflow_is_the_cause_and_a_harmless_logarithm_is_not(tap):
    run, answer = hunt(tap, "overflow")
    cause = answer["cause"]
    assert run.rows() == [{"nans": 4 * 64}]
    assert (cause["module"], cause["operator"], cause["count"], cause["reason"]) == ("1", "aten::mm", 256, "overflow")
    assert (answer["module"], answer["fate"], answer["other_chains"]) == ("2", "lasted", [])
    kept = {row["launch"] for row in run.json("dumps") if "transfer" not in row}
    assert kept == {cause["launch"], answer["launch"]}


def test_a_mask_is_the_cause_of_a_row_that_it_hides_whole(tap):
    run, answer = hunt(tap, "masked_row")
    assert run.rows() == [{"nans": 4 * 32}]
    assert (answer["operator"], answer["index"], answer["reason"]) == ("aten::_softmax", [0, 5, 0], "masked_row")
    assert answer["cause"]["operator"] == "aten::masked_fill_"


def test_a_mask_is_not_the_cause_of_a_nan_beside_it(tap):
    _, answer = hunt(tap, "beside_a_mask")
    assert (answer["operator"], answer["index"], answer["reason"]) == ("aten::xlogy", [2, 7, 3], "negative_input")
    assert (answer["cause"], answer["other_chains"]) == (None, [])


def test_a_scalers_skipped_steps_are_handled(tap):
    run, answer = hunt(tap, "scaler", status=0)
    scales = run.rows()[0]["scales"]
    assert scales[0] == 2**31 and scales[21] == 2**25 and scales[-1] == scales[-2], "it was meant to skip, and to go on"
    findings = [row for row in run.json("findings", "--all") if row["kind"] == "nan"]
    assert findings and all(row["fate"] == "handled" and row["expected"] for row in findings), findings
    assert answer["verdict"] == "clean" and "[gputap] nan:" not in run.stderr


def test_a_real_nan_is_found_behind_a_scalers(tap):
    run, answer = hunt(tap, "scaler_and_a_bug")
    assert (answer["step"], answer["operator"], answer["reason"]) == (37, "aten::sqrt", "negative_input")
    assert len([row for row in run.json("findings") if row["kind"] == "nan"]) == 1


def test_of_a_large_tensor_the_part_around_the_nan_is_kept(tap):
    run, answer = hunt(tap, "overwritten")
    assert (answer["element"], [value["value"] for value in answer["inputs"]]) == (9_000_000, [-4])
    starts = {event["role"]: event["first_element"] for event in run.events("buffer")}
    kept = {row["role"]: run.array(row) for row in run.json("dumps") if "transfer" not in row}
    values = np.arange(starts["read"], starts["read"] + len(kept["read"]), dtype=np.float32)
    values[9_000_000 - starts["read"]] = -4
    assert len(values) > 1 << 20 and np.array_equal(kept["read"], values)
    assert np.flatnonzero(np.isnan(kept["written"])).tolist() == [9_000_000 - starts["written"]]


def test_the_batch_is_kept_and_the_guilty_launch_replays(tap):
    run, answer = hunt(tap, "spoiled_batch")
    assert (answer["step"], answer["operator"], answer["index"]) == (4, "aten::sqrt", [3, 17])
    batch = np.full((32, 64), 5, np.float32)
    batch[3, 17] = -1
    uploads = [run.content(row) for row in run.json("dumps") if "transfer" in row]
    assert uploads == [batch.tobytes()]
    print(tap.bare("gputap", "replay", run.path, "--launch", answer["launch"]).stdout)
    assert run.json("replay", "--launch", answer["launch"])[0]["identical"]


def test_a_check_that_is_set_later_ends_the_program_at_its_nan(tap):
    run = tap.run("", *python("nan_stories.py", "set_later", needs="torch"), status=1)
    [answer] = run.json("nan")
    assert "sqrt" in answer["kernel"] and answer["element"] == 77 and not run.rows(), answer
    dumped = {row["launch"] for row in run.json("dumps") if row["parts"] and "transfer" not in row}
    assert {answer["launch"] - 1, answer["launch"]} <= dumped and min(dumped) >= answer["launch"] - 5


@pytest.mark.parametrize(("model", "count"), [("llama", 40), ("resnet50", 30), ("vit_small_patch16_224", 30)])
def test_every_planted_nan_is_named_and_no_other_place(tap, model, count):
    seed = os.environ.get("PLANT_SEED", 1)
    run = tap.run("--check nan", *python("planted.py", model, seed, count, needs="torch transformers timm"))
    findings = [row for row in run.json("findings") if row["kind"] == "nan"]
    named = sorted(({key: row[key] for key in ("step", "phase", "module", "index")} for row in findings), key=str)
    wrong = [row for row in findings if {key: row.get(key) for key in run.rows()[0]} not in run.rows()]
    assert not wrong, columns(wrong, "message", "reasons")
    assert named == sorted(run.rows(), key=str) and len(named) == count


def test_the_rank_that_made_a_nan_is_named_and_not_the_collective_that_brought_it(tap):
    run = tap.run("--check nan", *two_ranks(), env={"SPOIL_BATCH": "1"})
    print(tap.bare("gputap", "nan", run.path, status=1).stdout)
    [answer] = run.json("nan")
    assert (answer["rank"], answer["step"], answer["operator"], answer["fate"]) == (1, 2, "aten::log", "lasted")
    assert answer["other_chains"] == [] and [other["origin"] for other in answer["others"]] == ["inherited"]


@pytest.mark.parametrize(("name", "needs"), HEALTHY_PROGRAMS)
def test_a_healthy_program_is_clean(tap, name, needs):
    run = tap.run("--fail-on nan", *python("healthy.py", name, needs=needs), env=UNTUNED_JAX)
    assert all(map(math.isfinite, run.rows()[0]["results"]))
    [answer] = run.json("nan")
    assert answer["verdict"] == "clean" and answer["checked"] > 10
