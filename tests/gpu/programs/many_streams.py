"""`many_streams.py NAME`: correct programs that use several streams. It prints their results."""

import json
import os
import sys


def model():
    import torch
    from torch import nn

    torch.manual_seed(1)
    blocks = [nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(3)]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(8 * 16 * 16, 10)).cuda()


def train(net, batches):
    import torch

    optimizer = torch.optim.AdamW(net.parameters())
    for batch in batches:
        loss = net(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def random_batches():
    import torch

    return (torch.rand(32, 8, 16, 16, device="cuda") for _ in range(5))


def join_ranks():
    """NCCL refuses two ranks on one device of one host, so each claims a host of its own."""
    os.environ.update(NCCL_HOSTID=f"rank-{os.environ['RANK']}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    import torch

    torch.cuda.set_device(0)
    torch.distributed.init_process_group("nccl")
    return torch


def data_parallel():
    torch = join_ranks()
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    yield train(torch.nn.parallel.DistributedDataParallel(model(), bucket_cap_mb=0.01), random_batches())
    policy = ModuleWrapPolicy([torch.nn.Conv2d])
    yield train(FullyShardedDataParallel(model(), auto_wrap_policy=policy, device_id=0), random_batches())
    net = model()
    for part in [*net[:3], net]:
        fully_shard(part, mesh=torch.distributed.init_device_mesh("cuda", (2,)))
    yield train(net, random_batches())
    if "forget_to_wait" in sys.argv:
        total = torch.ones(1 << 16, device="cuda")
        work = torch.distributed.all_reduce(total, async_op=True)
        yield total.sum().item()
        work.wait()
    torch.distributed.destroy_process_group()


def prefetching():
    import torch

    def batches():
        loader = torch.utils.data.DataLoader(torch.rand(1024, 8, 16, 16), 32, num_workers=2, pin_memory=True)
        side, ahead = torch.cuda.Stream(), None
        for batch in loader:
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.stream(side):
                current, ahead = ahead, batch.cuda(non_blocking=True).sub_(0.5)
            if current is not None:
                current.record_stream(torch.cuda.current_stream())
                yield current

    torch.backends.cudnn.benchmark = True
    yield train(model(), batches())


def graphs():
    import torch

    yield train(torch.cuda.make_graphed_callables(model(), (next(random_batches()),)), random_batches())
    yield train(torch.compile(model()[3:], mode="reduce-overhead"), random_batches())


def cupy_streams():
    import cupy
    import cupyx

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]
    shared, hosts = cupy.random.rand(256, 256), [cupyx.empty_pinned((128, 256)) for _ in streams]
    halves, made = cupy.zeros((3, 128, 256)), cupy.cuda.get_current_stream().record()
    for _ in range(6):
        for stream, half, host in zip(streams, halves, hosts, strict=True):
            with stream:
                stream.wait_event(made)
                half += cupy.sort(cupy.fft.fft(shared @ shared).real)[:128]
                half.get(out=host, blocking=False)
    for stream, host in zip(streams, hosts, strict=True):
        stream.synchronize()
        yield float(host.sum())


os.write(1, (json.dumps({"results": list(globals()[sys.argv[1]]())}) + "\n").encode())
