"""A Triton kernel, whose name and signature say nothing about its types."""

import torch
import triton
import triton.language as tl


@triton.jit
def triton_root(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + at, mask=at < count).to(tl.float32)
    tl.store(target + at, tl.sqrt(values).to(target.dtype.element_ty), mask=at < count)


def root(source):
    target = torch.empty_like(source)
    triton_root[(triton.cdiv(source.numel(), 1024),)](source, target, source.numel(), BLOCK=1024)
    return target
