"""One Inductor compile with provenance, and the same again from the cache."""

import torch

torch._inductor.config.trace.provenance_tracking_level = 1


def layer(x, w):
    hidden = torch.relu(x @ w)
    return torch.sigmoid(hidden) * 3


for _ in range(2):
    torch._dynamo.reset()
    torch.compile(layer)(torch.ones(8, 16), torch.ones(16, 4))
