"""`nan_stories.py STORY`: PyTorch programs in which the cause of a NaN is known by construction."""

import json
import subprocess
import sys
import time

import torch
from torch import nn

torch.manual_seed(0)


def overflow():
    """The products of one f16 layer reach 64 * 100 * 50, and the norm behind it divides infinities."""
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64, bias=False), nn.LayerNorm(64)).cuda().half()
    with torch.no_grad():
        model[0].weight.zero_(), model[0].bias.fill_(100), model[1].weight.fill_(50)
        torch.zeros(8, device="cuda").log().clamp(min=-9).sum().item()
        return {"nans": model(torch.ones(4, 64, device="cuda").half()).cpu().isnan().sum().item()}


def masked(hides_a_row):
    mask = torch.ones(32, 32, device="cuda", dtype=torch.bool).triu(1)
    if hides_a_row:
        mask[5] = True
    scores = torch.rand(4, 32, 32, device="cuda").masked_fill(mask, float("-inf"))
    return scores if not hides_a_row else scores.softmax(-1)


def masked_row():
    return {"nans": masked(True).cpu().isnan().sum().item()}


def beside_a_mask():
    """One kernel takes both the mask and the root of a negative number."""
    scores, weights = masked(False), torch.ones(4, 32, 32, device="cuda")
    weights[2, 7, 3] = -1
    return {"nans": torch.xlogy(scores.exp() + 1, weights).add(scores).cpu().isnan().sum().item()}


def scaled(bad_step):
    """The first scales overflow f16, and so does one later on."""
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).cuda()
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(init_scale=2.0**32)
    batch, scales = torch.randn(64, 256, device="cuda"), []
    for step in range(40):
        with torch.autocast("cuda", torch.float16):
            error = (model(batch) - batch).square().mean()
        loss = (-error).sqrt() if step == bad_step else error
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        scaler.step(optimizer)
        scaler.update()
        if step == 20:
            scaler.load_state_dict(scaler.state_dict() | {"scale": 2.0**26})
        scales.append(scaler.get_scale())
        loss.item()
    return {"scales": scales}


def overwritten():
    """The guilty launch's buffers, of 64 MiB each, are overwritten before the host can know."""
    values = torch.arange(1 << 24, device="cuda", dtype=torch.float32)
    values[9_000_000] = -4
    torch.cuda._sleep(50_000_000)
    roots = values.sqrt()
    total = roots.sum()
    values.zero_(), roots.zero_()
    return {"nans": total.cpu().isnan().sum().item()}


def spoiled_batch():
    """Batches come through one pinned buffer, which the next step overwrites. Step 4 has a negative number."""
    model = nn.Linear(64, 8).cuda()
    optimizer, staging = torch.optim.SGD(model.parameters(), 1e-4), torch.empty(32, 64).pin_memory()
    for step in range(6):
        staging.fill_(step + 1)
        if step == 4:
            staging[3, 17] = -1
        loss = model(staging.cuda(non_blocking=True).sqrt()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
    return {}


def set_later():
    """Switches the check on for its own run, and should not live to print anything."""
    values = torch.ones(1000, device="cuda")
    for step in range(400):
        if step == 50:
            flags = ["--check", "nan", "--dump", "*", "--keep-last", "5", "--on-finding", "exit"]
            subprocess.run(["gputap", "set", "run1", *flags], check=True, stdout=sys.stderr)
        if step == 200:
            values[77] = -9
        values = (values + 1).sqrt()
        torch.cuda.synchronize()
        time.sleep(0.005)
    return {"survived": True}


STORIES = {
    "overflow": overflow,
    "masked_row": masked_row,
    "beside_a_mask": beside_a_mask,
    "scaler": lambda: scaled(None),
    "scaler_and_a_bug": lambda: scaled(37),
    "overwritten": overwritten,
    "spoiled_batch": spoiled_batch,
    "set_later": set_later,
}
print(json.dumps(STORIES[sys.argv[1]]()))
