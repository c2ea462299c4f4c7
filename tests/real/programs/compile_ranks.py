"""One of two ranks that compile their collectives in different orders. Usage: RANK"""

import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from torch._inductor.debug import record_and_log_graph_execution_order
from torch.testing._internal.distributed.fake_pg import FakeStore

rank = int(sys.argv[1])
dist.init_process_group("fake", rank=rank, world_size=2, store=FakeStore())
torch._inductor.config.log_tlparse = True
group = dist.group.WORLD


def reduce_first(x):
    return collectives.all_gather_tensor(collectives.all_reduce(x, "sum", group), 0, group)


def gather_first(x):
    return collectives.all_reduce(collectives.all_gather_tensor(x, 0, group), "sum", group)


with record_and_log_graph_execution_order():
    torch.compile(gather_first if rank else reduce_first)(torch.ones(4))
if rank:
    torch.compile(torch.sin, backend="eager")(torch.ones(2))
dist.destroy_process_group()
