"""Each operator of PyTorch on the CPU launches a kernel on the stand-in driver. `run` starts these tests."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from judge import disagreements

CASES = Path(__file__).with_name("cases.py")
TYPES = {"torch.float32": "f32", "torch.bfloat16": "bf16", "torch.int64": "i64", "torch.bool": "u8"}
ROLES = {"read": {"read"}, "changed": {"written", "both"}}
ALL_IN_THE_HEAP = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "OMP_NUM_THREADS": "1"}


def finished(*command):
    env = os.environ | ALL_IN_THE_HEAP
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "does not understand" not in done.stderr and "failed inside" not in done.stderr, done.stderr[-3000:]
    return done


def output(*command):
    return [json.loads(line) for line in finished(*command).stdout.splitlines() if line.startswith("{")]


def launches_of(run):
    return [
        launch for call in output("gputap", "log", run, "--launches", "1-", "--json") for launch in call["launches"]
    ]


def record(run, flags, *program):
    return output("gputap", "run", "-o", run, *flags.split(), "--", sys.executable, *program), launches_of(run)


def script(text):
    return "-c", f"import sys; sys.path.insert(0, {str(CASES.parent)!r}); from cases import *\n{text}"


@pytest.mark.parametrize("case", ["plain", "accumulated", "checkpointed", "reentrant", "two_models", "closure", "ddp"])
def test_labels_agree_with_hooks_and_the_profiler(tmp_path, case):
    truths, launches = record(tmp_path / "run", "--time", CASES, case)
    assert len(truths) == len(launches)
    assert {"forward", "backward", "optimizer"} <= {truth.get("phase") for truth in truths}
    assert sum(truth.get("phase") == "backward" and bool(truth.get("module")) for truth in truths) > 100
    assert disagreements(truths, launches, CASES) == []


@pytest.mark.parametrize("case", ["plain", "accumulated"])
def test_tensors_have_their_shapes_types_roles_and_names(tmp_path, case):
    truths, _ = record(tmp_path / "run", "--dump *", CASES, case)
    rows = {
        (row["launch"], str(row["arg_offset"] // 16)): row
        for row in output("gputap", "dumps", tmp_path / "run", "--json")
    }
    expected = {(at, arg): it for at, truth in enumerate(truths, 1) for arg, it in truth["tensors"].items()}
    assert rows.keys() == expected.keys()
    for key, tensor in expected.items():
        row = rows[key]
        span = 1 + sum((size - 1) * stride for size, stride in zip(tensor["shape"], tensor["strides"], strict=True))
        assert (row["shape"], row["type"]) == (tensor["shape"], TYPES[tensor["dtype"]]), row
        assert row["bytes"] == span * row["elemsize"] and row["role"] in ROLES[tensor["role"]], row
        # The optimizer's state has its names from the step after that which makes it.
        if tensor.get("name") and row["step"] > 0:
            assert row["tensor"] == tensor["name"], row
    named = {row["tensor"] for row in rows.values()}
    assert {"embed.weight", "embed.weight.grad", "embed.weight.exp_avg"} <= named


def test_only_the_chosen_steps_and_modules_are_looked_at(tmp_path):
    truths, _ = record(tmp_path / "run", "--hash --steps 0-:2 --modules blocks.1.ffn", CASES, "plain")
    rows = output("gputap", "dumps", tmp_path / "run", "--hashes", "--json")
    is_chosen = [it["step"] != 1 and (it.get("module") or "").startswith("blocks.1.ffn") for it in truths]
    chosen = {at for at, truth in enumerate(truths, 1) if is_chosen[at - 1] and truth["tensors"]}
    # The record does not show the module of the node that accumulates a gradient.
    assert {row["launch"] for row in rows if "AccumulateGrad" not in row["operator"]} == chosen


def test_a_step_that_the_scaler_skips_counts(tmp_path):
    loop = """
model, optimizer = prepare(Net())
scaler = torch.amp.GradScaler("cpu")
for factor in [float("inf"), 1, float("inf"), float("inf"), 1, 1]:
    stand_in.launch(None, None)
    optimizer.zero_grad()
    scaler.scale(model(batch()) * factor).backward()
    scaler.step(optimizer)
    scaler.update()
"""
    _, launches = record(tmp_path / "run", "--time", *script(loop))
    assert [launch["step"] for launch in launches] == list(range(6))


def test_the_programs_own_steps_outrank_an_optimizer_that_steps_first(tmp_path):
    loop = f"""
sys.path.insert(0, {str(CASES.parents[2] / "python")!r})
import gputap
model, optimizer = prepare(Net())
for _ in range(3):
    for _ in range(3):
        stand_in.launch(None, None)
        optimizer.step()
    gputap.step()
"""
    _, launches = record(tmp_path / "run", "--time", *script(loop))
    assert [launch["step"] for launch in launches] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_each_call_of_a_class_begins_a_step(tmp_path):
    loop = """
model = Net()
model.blocks[1].register_forward_hook(lambda *_: stand_in.launch(None, None))
for _ in range(4):
    model(batch())
"""
    _, launches = record(tmp_path / "run", "--step-at Net", *script(loop))
    assert [(launch["step"], launch["module"]) for launch in launches] == [(step, "blocks.1") for step in range(4)]


def test_the_programs_properties_are_not_run(tmp_path):
    loop = """
import json
reads = torch.zeros(1)
def counted(name):
    def get(self):
        reads.add_(1)
        return vars(self)[name]
    return property(get, lambda self, value: vars(self).update({name: value}))
class Model(Net):
    _buffers = counted("_buffers")
class Optimizer(torch.optim.Adam):
    state = counted("state")
model = Model()
model.embed.register_forward_hook(lambda *_: stand_in.launch(None, None))
step = training(model, Optimizer(model.parameters()))
step(), step()
print(json.dumps({"reads": reads.item()}))
"""
    printed, launches = record(tmp_path / "run", "--hash", *script(loop))
    assert printed == output(sys.executable, *script(loop))
    assert [(launch["step"], launch["module"]) for launch in launches] == [(0, "embed"), (1, "embed")]


def test_an_audit_hook_that_launches_during_the_search_for_a_model_does_not_hang(tmp_path):
    loop = """
model = Net()
model.embed.register_forward_hook(lambda *_: stand_in.launch(None, None))
sys.addaudithook(lambda event, _: event == "gc.get_objects" and stand_in.launch(None, None))
model(batch())
"""
    _, launches = record(tmp_path / "run", "--time", *script(loop))
    assert [launch["module"] for launch in launches] == [None, "embed"]


def test_paths_follow_modules_that_are_moved(tmp_path):
    loop = """
import json
model = Net()
model.blocks.append(Block())
def launch(module, *_):
    stand_in.launch(None, None)
    print(json.dumps({"module": {it: path for path, it in model.named_modules()}.get(module, "")}))
for block in model.blocks:
    block.norm.register_forward_hook(launch)
model(batch())
del model.blocks[0]
model(batch())
model.blocks[0], model.blocks[1] = model.blocks[1], model.blocks[0]
model(batch())
norm, x = model.blocks[1].norm, torch.ones(16)
norm(x)
del model.blocks[0]
norm(x)
model.blocks[0].norm = nn.Identity()
norm(x)
"""
    truths, launches = record(tmp_path / "run", "--hash", *script(loop))
    assert len(truths) == 3 + 2 + 2 + 3
    assert [launch["module"] for launch in launches] == [truth["module"] for truth in truths]


def test_a_parameter_has_its_new_name_once_its_module_has_moved(tmp_path):
    loop = """
model = Net()
with stand_in.Launching(__name__, dict):
    model(batch())
    del model.blocks[0]
    model(batch())
"""
    record(tmp_path / "run", "--hash --modules *.ffn.0", *script(loop))
    rows = output("gputap", "dumps", tmp_path / "run", "--hashes", "--json")
    names = [row["tensor"] for row in rows if row["operator"] == "aten::addmm"]
    assert names == [f"blocks.{at}.ffn.0.bias" for at in (0, 1, 0)]


@pytest.mark.parametrize(
    ("turns", "steps", "is_remarked"),
    [
        (["abc"] * 20, list(range(20)), False),
        (["a" + "b" * 15] * 3, [0, 1, 2], True),
        (["ab"] * 2 + ["cd"] * 19, [0, 1] + [2] * 16 + [3, 4, 5], True),
    ],
)
def test_an_optimizer_takes_over_after_16_steps_in_a_row(tmp_path, turns, steps, is_remarked):
    loop = f"""
optimizers = {{name: torch.optim.SGD(Block().parameters(), lr=1) for name in "abcd"}}
for turn in {turns}:
    stand_in.launch(None, None)
    for name in turn:
        optimizers[name].step()
"""
    said = finished("gputap", "run", "-o", tmp_path / "run", "--time", "--", sys.executable, *script(loop)).stderr
    assert [launch["step"] for launch in launches_of(tmp_path / "run")] == steps
    assert ("another has stepped twice" in said) == is_remarked


@pytest.mark.parametrize(
    "iteration",
    [
        "checkpoint(block, x, use_reentrant=False).sum().backward()",
        "checkpoint(block, x, use_reentrant=True).sum().backward()",
        "again_in_backward().backward()",
        # As on a GPU's thread, no Python frame shows the backward pass.
        "engine.run_backward((again_in_backward(),), (torch.ones(()),), False, False, (), True, True)",
    ],
)
def test_a_module_that_runs_again_in_backward_begins_no_step(tmp_path, iteration):
    loop = f"""
block, x, engine = Block(), torch.ones(2, 2, 16, requires_grad=True), torch.autograd.Variable._execution_engine
block.norm.register_forward_hook(lambda *_: stand_in.launch(None, None))
def again_in_backward():
    y = block(x)
    y.register_hook(block)
    return y.sum()
for _ in range(3):
    {iteration}
"""
    _, launches = record(tmp_path / "run", "--step-at Block", *script(loop))
    expected = [(step, phase) for step in range(3) for phase in ("forward", "backward")]
    assert [(launch["step"], launch["phase"]) for launch in launches] == expected


@pytest.mark.parametrize(("strays", "calls"), [(1, 1), (200, 400)])
def test_a_later_model_is_found_where_stray_modules_were_called(tmp_path, strays, calls):
    loop = f"""
import json
searches = []
sys.addaudithook(lambda event, _: event == "gc.get_objects" and searches.append(event))
def run(module):
    module(torch.ones(8))
for _ in range({strays}):
    run(nn.Linear(8, 16))
    run(nn.Tanh())
print(json.dumps({{"searches": len(searches)}}))
model = Net()
for _ in range({calls} - 1):
    run(model.embed)
model.embed.register_forward_hook(lambda *_: stand_in.launch(None, None))
run(model.embed)
"""
    [printed], launches = record(tmp_path / "run", "--time", *script(loop))
    assert [launch["module"] for launch in launches] == ["embed"]
    assert printed["searches"] <= 2 + math.log2(strays * 8)


def test_times_have_their_labels_in_steps_that_are_out_of_scope(tmp_path):
    truths, launches = record(tmp_path / "run", "--time --hash --steps 1", CASES, "plain")
    assert disagreements(truths, launches, CASES) == []


def test_the_operator_is_the_innermost_autograd_function(tmp_path):
    loop = """
class Inner(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        stand_in.launch(None, None)
        return x
class Outer(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        x = Inner.apply(x)
        stand_in.launch(None, None)
        return x
Outer.apply(batch())
"""
    _, launches = record(tmp_path / "run", "--time", *script(loop))
    assert [launch["operator"] for launch in launches] == ["Inner", "Outer"]


def test_each_optimizer_step_in_a_graph_counts(tmp_path):
    loop = """
optimizer, addresses = torch.optim.SGD(Block().parameters(), lr=1), iter([stand_in.allocate(16) for _ in range(9)])
def three_steps(stream):
    def enqueue():
        stand_in.enqueue(stream, next(addresses), None)
    for _ in range(3):
        enqueue()
        optimizer.step(lambda: (enqueue(), enqueue()))
replay = stand_in.captured(three_steps)
replay(), replay()
"""
    _, launches = record(tmp_path / "run", "--hash --steps 4", *script(loop))
    assert [launch["step"] for launch in launches] == [step for step in range(6) for _ in range(3)]
    rows = output("gputap", "dumps", tmp_path / "run", "--hashes", "--json")
    assert [(row["launch"], row["after_graph"]) for row in rows] == [(13, False), (14, False), (15, False)]


def test_labels_change_no_result_and_no_compiled_graph(tmp_path):
    loop = """
import json
graphs = []
def backend(graph, inputs):
    graphs.append(graph.code)
    return graph
torch.manual_seed(0)
model = Net()
compiled, optimizer = torch.compile(model, backend=backend), torch.optim.Adam(model.parameters())
for _ in range(3):
    loss = compiled(batch())
    loss.backward()
    stand_in.launch(None, None)
    optimizer.step()
print(json.dumps({"graphs": graphs, "loss": loss.item()}))
"""
    [printed], launches = record(tmp_path / "run", "--check nan", *script(loop))
    assert printed["graphs"] and [printed] == output(sys.executable, *script(loop))
    assert [launch["step"] for launch in launches] == [0, 1, 2]
