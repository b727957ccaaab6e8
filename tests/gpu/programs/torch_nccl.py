"""A job of one rank: collectives, and two steps of a DistributedDataParallel model."""

import json

import torch
import torch.distributed as dist

torch.cuda.set_device(0)
dist.init_process_group("nccl", store=dist.FileStore("store", 1), rank=0, world_size=1)
values = torch.arange(1024.0).cuda()
dist.all_reduce(values)
dist.all_reduce(values, op=dist._make_nccl_premul_sum(3.0))
dist.broadcast(values, 0)
gathered = torch.empty_like(values)
dist.all_gather_into_tensor(gathered, values)

linear = torch.nn.Linear(64, 1, bias=False).cuda()
model = torch.nn.parallel.DistributedDataParallel(linear, device_ids=[0])
for _ in range(2):
    model(torch.ones(8, 64, device="cuda")).sum().backward()
dist.barrier(device_ids=[0])
print(json.dumps({"gathered": gathered.sum().item(), "gradient": linear.weight.grad.sum().item()}))
dist.destroy_process_group()
