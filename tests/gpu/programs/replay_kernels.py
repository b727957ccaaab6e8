"""`replay_kernels.py torch|cublas|triton` launches a few kernels of that origin, on inputs from the host."""

import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def row_softmax(source, target, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(source + at)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(target + at, powers / tl.sum(powers, 0))


@triton.jit
def tile_double(source, target):  # type: ignore[no-untyped-def]
    corner = [tl.program_id(0) * 32, tl.program_id(1) * 32]
    target.store(corner, source.load(corner) * 2)


def random(dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(512, 512).to(dtype).cuda()


torch.manual_seed(1)
a, b = random(), random()
if sys.argv[1] == "torch":
    results = [a + b, a.softmax(1), a.sum(0), a.flip(0), torch.cat([a[1:], b]), torch.layer_norm(a, (512,))]
    torch._foreach_add_([a, b], 1.0)
elif sys.argv[1] == "cublas":
    results = [a @ b, random(torch.bfloat16) @ random(torch.bfloat16)]
else:
    row_softmax[(512,)](a, b, 512)
    if torch.cuda.get_device_capability() >= (9, 0):
        tile_double[(16, 16)](*(TensorDescriptor.from_tensor(tensor, [32, 32]) for tensor in (a, b)))
        assert torch.equal(b.cpu(), a.cpu() * 2)
torch.cuda.synchronize()
