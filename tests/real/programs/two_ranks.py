"""A job for torchrun in which rank 1 has eight times the work, and the ranks meet after every step."""

import torch
import torch.distributed as dist

torch.set_num_threads(1)
dist.init_process_group("gloo")
batch = torch.ones(512 if dist.get_rank() == 1 else 64, 1024)
layer = torch.nn.Linear(1024, 1024)
with torch.no_grad():
    for _ in range(30):
        dist.all_reduce(layer(batch).sum())
dist.destroy_process_group()
