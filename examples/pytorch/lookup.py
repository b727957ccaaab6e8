"""A kernel faults, and a later line gets the error. docs/walkthrough-pytorch.md finds the line at fault."""

import torch
from torch import nn

table = nn.Embedding(1000, 64).cuda()
words = torch.arange(128).view(8, 16)
# The bug: the table's last row is 999.
words[2, 5] = 1000
hidden = table(words.cuda())
for _ in range(20):
    hidden = hidden.tanh()
print(hidden.sum().item())
