"""Captures three in-place steps in each mode, while another thread launches too, and replays each graph twice."""

import json
from concurrent.futures import ThreadPoolExecutor

import torch


def on_another_thread(work, *args):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *args).result()


def steps(values):
    values.add_(1).mul_(2).sub_(5)


def launch_beside(stream, values):
    with torch.cuda.stream(stream):
        values.add_(1)


def capture_and_replay(name, mode):
    values, beside = (torch.arange(4096.0).cuda() for _ in range(2))
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        on_another_thread(launch_beside, stream, beside)
        steps(values)
    graph.replay()
    graph.replay()
    torch.cuda.synchronize()
    last = values.cpu()[-1].item()
    print(json.dumps({"name": name, "values": values.data_ptr(), "beside": beside.data_ptr(), "last": last}))
    return values, beside, graph


warm_up = torch.arange(4096.0).cuda()
steps(warm_up)
kept = [capture_and_replay(mode, mode) for mode in ["global", "thread_local", "relaxed"]]
kept.append(on_another_thread(capture_and_replay, "thread", "global"))
