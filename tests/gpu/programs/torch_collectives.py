"""One of two ranks on one GPU, which make ten all-reduces. The argument says what rank 1 does instead of the sixth."""

import os
import signal
import sys
import time

rank, fault = int(os.environ["RANK"]), sys.argv[1]
os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
# It ends by itself even if its test is killed.
signal.alarm(60)

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

torch.cuda.set_device(0)
dist.init_process_group("nccl", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=2)
values = torch.ones(1024, device="cuda")
for number in range(1, 11):
    is_faulty = (rank, number) == (1, 6)
    if is_faulty and fault in ("skips", "dies"):
        torch.cuda.synchronize()
        if fault == "dies":
            # Its last data may still be on its way, and rank 0 would then be stuck in the fifth.
            time.sleep(2)
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(60)  # away
    dist.all_reduce(values[:512] if is_faulty and fault == "size" else values)  # the call
assert fault != "none" or values.tolist() == [2.0**10] * 1024
if fault == "none":
    group = dist.new_group([0, 1])
    dist.broadcast(values, 0, group)
    (dist.recv if rank else dist.send)(values, 1 - rank)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(values)
    graph.replay()
    torch.cuda.synchronize()
    del graph
    time.sleep(3)
torch.cuda.synchronize()
dist.destroy_process_group()
