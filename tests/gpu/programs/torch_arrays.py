"""Computes tensors of every type, and keeps them all, so that an address names one."""

import torch
from arrays import SHAPE, describe
from torch_common import DTYPES
from triton_root import root

torch.manual_seed(0)
results = {}
for element, dtype in DTYPES.items():
    values = (torch.rand(SHAPE) + 0.5).to(dtype).cuda()
    square = torch.randn(256, 256).to(dtype).cuda()
    results[f"sum {element}"] = element, values + values
    results[f"softmax {element}"] = element, values.softmax(-1)
    results[f"product {element}"] = element, square @ square
    results[f"triton {element}"] = element, root(values)

values = torch.randn(SHAPE).cuda()
casts = {"bf16": torch.bfloat16, "f16": torch.float16, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
for element, dtype in casts.items():
    results[f"cast {element}"] = element, values.to(dtype)
for element, dtype in {"i8": torch.int8, "u8": torch.uint8, "i32": torch.int32, "i64": torch.int64}.items():
    results[f"sum {element}"] = element, torch.randint(1, 50, SHAPE, dtype=dtype).cuda() + 3
results["large"] = "f32", torch.randn(1 << 22).cuda() * 2
results["middle of a tensor"] = "f32", torch.neg(values[100:], out=torch.empty_like(values)[100:])

for name, (element, tensor) in results.items():
    describe(name, element, tensor.data_ptr(), tensor.cpu().view(torch.uint8).numpy().tobytes())
