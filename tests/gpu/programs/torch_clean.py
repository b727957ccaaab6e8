"""`torch_clean.py TYPE`: 30 clean training steps among all that looks like a NaN and is none."""

import json
import sys

import torch
from torch import nn
from torch_common import DTYPES

BATCH, LENGTH, WIDTH, WORDS = 8, 128, 256, 512
dtype = DTYPES[sys.argv[1]]
torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, 1024, batch_first=True)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        mask = torch.full((LENGTH, LENGTH), float("-inf"), device="cuda", dtype=dtype).triu(1)
        hidden = self.conv(self.embedding(tokens).transpose(1, 2)).transpose(1, 2)
        hidden = self.layer(hidden, src_mask=mask)
        attention = (hidden @ hidden.transpose(1, 2) / WIDTH + mask).softmax(-1)
        return self.head(attention @ hidden)


# These bits are a NaN in f32, bf16 and f16. They are uploaded, so no kernel makes them.
NANS = torch.full((1 << 24,), 0x7FC07FC0, dtype=torch.int32)


def leave_nans_in_the_pool():
    counts = [1 << 24] + [1 << 20] * 8 + [1 << 16] * 32 + [1 << 8] * 32
    blocks = [NANS[:count].cuda() for count in counts]
    del blocks
    return torch.empty(1 << 24, device="cuda").cpu().isnan().any().item()


model = Model().to(dtype).cuda()
optimizer = torch.optim.AdamW(model.parameters())
losses, stale = [], []
for step in range(30):
    if step % 10 == 0:
        stale.append(leave_nans_in_the_pool())
    tokens = torch.randint(WORDS, (BATCH, LENGTH), device="cuda")
    padding = torch.full((BATCH, LENGTH), -1, device="cuda", dtype=torch.int32).clone() * 1
    labels = torch.where(tokens % 4 == 0, padding.long(), tokens)
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten(), ignore_index=-1)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"stale": all(stale), "losses": losses}))
