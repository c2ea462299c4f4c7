"""Everything that can go wrong under torch.compile, once each."""

import contextlib

import torch


def helper(x):
    print("side effect")  # PRINT
    return x + 1


@torch.compile(backend="aot_eager")
def prints(x):
    return helper(x.sin()).cos()


@torch.compile(backend="aot_eager", dynamic=False)
def branches(x):
    y = x * 2
    if y.sum() > 0:  # BRANCH
        return y + 1
    return y - 1


@torch.compile(backend="eager")
def by_mode(x, mode):
    return x + len(mode)


@torch.compile(backend="aot_eager", dynamic=True)
def specialises(x, y):
    if x.shape[0] == 7:  # SPECIALISE
        x = x * 2
    if y.shape[0] > 4:  # GUARD
        y = y + 1
    return x.sum() + y.sum()


def refuse(graph, inputs):
    raise RuntimeError("this backend refuses")


@torch.compile(backend=refuse)
def doomed(x):
    return x.tanh()


@torch.compile(backend="aot_eager")
def trains(x):
    return (x * x).sum()


prints(torch.ones(4))
for size in (3, 4, 5):
    branches(torch.ones(size))
with torch._dynamo.config.patch(recompile_limit=3):
    for mode in ("a", "bb", "ccc", "dddd", "eeeee"):
        by_mode(torch.ones(2), mode)
specialises(torch.ones(7), torch.ones(9))
with contextlib.suppress(torch._dynamo.exc.BackendCompilerFailed):
    doomed(torch.ones(2))
loss = trains(torch.ones(3, requires_grad=True))
with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
    loss.backward()
