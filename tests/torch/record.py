"""What PyTorch itself says of each launch: module hooks open named ranges, and its profiler nests everything."""

import bisect
import contextlib
import json
import tempfile
from collections import defaultdict

import torch
from torch.profiler import record_function

AROUND_NODE = "autograd::engine::evaluate_function: "


def mark_modules(model):
    """Makes each call of a module a range that has its path, without the names that wrappers add."""
    ranges = []

    def enter(path):
        return lambda *_: ranges.append(record_function(f"module:{path}").__enter__())

    def leave(*_):
        ranges.pop().__exit__(None, None, None)

    for path, module in model.named_modules():
        own_path = ".".join(name for name in path.split(".") if name not in ("module", "_fsdp_wrapped_module"))
        module.register_forward_pre_hook(enter(own_path), prepend=True)
        module.register_forward_hook(leave, always_call=True)
    return model


def step(number):
    return record_function(f"step:{number}")


@contextlib.contextmanager
def profiled():
    """Prints one JSON line for each launch inside it, in order."""
    with torch.profiler.profile() as profile:
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        with open(file.name) as trace:
            events = [event for event in json.load(trace)["traceEvents"] if event.get("ph") == "X"]
    for truth in truths(events):
        print(json.dumps(truth))


def is_launch(event):
    if event["cat"] in ("cuda_runtime", "cuda_driver"):
        return "Launch" in event["name"] and "Kernel" in event["name"]
    return event["cat"] == "user_annotation" and event["name"].startswith("launch:")


def nest(events):
    """Gives each event the list of those that it is inside, outermost first."""
    stacks = defaultdict(list)
    for event in events:
        stack = stacks[event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] <= event["ts"]:
            stack.pop()
        event["outer"] = list(stack)
        stack.append(event)


def innermost(events, prefix):
    return next((event["name"][len(prefix) :] for event in reversed(events) if event["name"].startswith(prefix)), None)


def truths(events):
    events = [event for event in events if event["cat"] in ("cpu_op", "user_annotation") or is_launch(event)]
    events.sort(key=lambda event: (event["ts"], -event["dur"]))
    nest(events)
    steps = [event for event in events if event["name"].startswith("step:")]
    # Several operators can see one sequence number. The last of them makes the node. A GPU's backward pass has a
    # thread with numbers of its own, on which a reentrant checkpoint makes nodes and runs them.
    makers = {}
    for event in events:
        details = event.get("args", {})
        if "Sequence number" in details and not details.get("Fwd thread id"):
            makers[innermost(event["outer"], AROUND_NODE) is not None, details["Sequence number"]] = event
    for launch in filter(is_launch, events):
        if launch["name"].startswith("launch:"):
            for outer in launch["outer"]:
                outer.setdefault("launch", launch["name"])
    for launch in filter(is_launch, events):
        at = bisect.bisect([step["ts"] for step in steps], launch["ts"]) - 1
        yield {"step": int(innermost([steps[at]], "step:")), **place(launch, makers)}


def place(launch, makers):
    """Only what the record shows. `launch:{JSON}` has what the launching code knew itself."""
    outer = launch["outer"]
    told = json.loads(bytes.fromhex(launch["name"][7:])) if launch["name"].startswith("launch:") else {}
    nodes = [at for at, event in enumerate(outer) if event["name"].startswith(AROUND_NODE)]
    inside = outer[nodes[-1] :] if nodes else outer
    operators = [event["name"] for event in inside if event["cat"] == "cpu_op" and "::" in event["name"]]
    module = innermost(inside, "module:")
    if not nodes:
        is_stepping = innermost(outer, "Optimizer.step#") is not None
        phase = {"phase": "forward"} if module is not None else {"phase": "optimizer"} if is_stepping else {}
        return {**told, **phase, "module": module, **({"operator": operators[-1]} if operators else {})}
    if module is not None:
        return {**told, "phase": "backward", "module": module, "operator": operators[-1]}
    told.pop("line", None)
    truth = {**told, "phase": "backward"}
    node = inside[0]["name"][len(AROUND_NODE) :]
    if "Checkpoint" not in node:
        truth["operator"] = node
    maker = makers.get((len(nodes) > 1, inside[0].get("args", {}).get("Sequence number")))
    if maker and "AccumulateGrad" not in node:
        truth["module"] = innermost(maker["outer"], "module:")
        if "launch" in maker and "::" in maker["name"]:
            truth["line"] = json.loads(bytes.fromhex(maker["launch"][7:]))["line"]
    return truth
