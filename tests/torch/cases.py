"""`cases.py CASE`: trains for a few steps, on a GPU if there is one, and prints what PyTorch says of each launch."""

import contextlib
import os
import sys

import record
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    import stand_in


class Root(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return (x * x + 1).sqrt()

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        return gradient * x / (x * x + 1).sqrt()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.ffn = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16))

    def forward(self, x):
        y = self.ffn(self.norm(x))
        y = nn.Tanh()(y.transpose(0, 1) * 2).transpose(0, 1)
        return x + Root.apply(y)


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.embed = nn.Linear(8, 16)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.reentrant = reentrant

    def forward(self, x):
        x = self.embed(x)
        for block in self.blocks:
            x = block(x) if self.reentrant is None else checkpoint(block, x, use_reentrant=self.reentrant)
        return x[:, 1:, ::2].float().pow(2).mean()


models, optimizers = [], []


def prepare(model, optimizer=torch.optim.Adam, **options):
    models.append(record.mark_modules(model.to(DEVICE)))
    optimizers.append(optimizer(model.parameters(), lr=1e-3, **options))
    return model, optimizers[-1]


def names():
    found = {}
    for model, optimizer in zip(models, optimizers, strict=True):
        for name, parameter in model.named_parameters():
            found[parameter.data_ptr()] = name
            state = optimizer.state.get(parameter, {})
            found |= {value.data_ptr(): f"{name}.{key}" for key, value in state.items() if key != "step"}
    return found


def batch():
    return torch.randn(4, 6, 8, device=DEVICE)


def training(model, optimizer, loss=None, accumulated=1):
    def step():
        optimizer.zero_grad(set_to_none=DEVICE == "cuda")
        for _ in range(accumulated):
            (loss or model)(batch()).backward()
        optimizer.step()

    return step


def plain():
    return training(*prepare(Net(), foreach=True))


def accumulated():
    model, optimizer = prepare(Net())
    return training(model, optimizer, torch.autocast(DEVICE, torch.bfloat16)(model.__call__), accumulated=2)


def checkpointed():
    return training(*prepare(Net(reentrant=False)))


def reentrant():
    return training(*prepare(Net(reentrant=True)))


def two_models():
    """Neither is ever called as a whole, and only the first one's optimizer counts."""
    (first, counted), (second, other) = prepare(Net()), prepare(nn.ModuleDict({"critic": Block()}))

    def step():
        if counted.state:
            other.step()
        second.critic(first.blocks[1](first.embed(batch()))).sum().backward()
        counted.step()

    return step


def closure():
    model, optimizer = prepare(Net(), torch.optim.SGD, momentum=0.9)
    return lambda: optimizer.step(lambda: model(batch()).backward())


def join_group():
    backend = "nccl" if DEVICE == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)


def ddp():
    join_group()
    return training(*prepare(nn.parallel.DistributedDataParallel(Net().to(DEVICE))))


def fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel, wrap

    join_group()
    policy = wrap.ModuleWrapPolicy({Block})
    return training(*prepare(FullyShardedDataParallel(Net().to(DEVICE), auto_wrap_policy=policy, use_orig_params=True)))


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    join_group()
    model = Net().to(DEVICE)
    for module in [*model.blocks, model]:
        fully_shard(module)
    return training(*prepare(model))


def llama():
    import transformers

    sizes = {"hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 4, "num_attention_heads": 8}
    model, optimizer = prepare(transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=8000, **sizes)))
    tokens = torch.randint(8000, (4, 256), device=DEVICE)
    loss = torch.autocast(DEVICE, torch.bfloat16)(lambda _: model(tokens, labels=tokens).loss)
    return training(model, optimizer, loss)


def timm_model(name):
    import timm

    model, optimizer = prepare(timm.create_model(name))
    return training(model, optimizer, lambda _: model(torch.randn(8, 3, 224, 224, device=DEVICE)).mean())


def resnet():
    return timm_model("resnet50")


def swin():
    return timm_model("swin_tiny_patch4_window7_224")


if __name__ == "__main__":
    torch.manual_seed(0)
    run_step = globals()[sys.argv[1]]()
    launching = stand_in.Launching(os.path.abspath(__file__), names) if DEVICE == "cpu" else contextlib.nullcontext()
    with record.profiled(), launching:
        for number in range(3):
            with record.step(number):
                run_step()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
