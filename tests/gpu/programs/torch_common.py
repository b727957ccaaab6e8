"""What the PyTorch programs share."""

import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}


def marker():
    """Launches `spin_kernel`, which has no buffers. The tests find their way through the launches by it."""
    torch.cuda._sleep(1)
