"""The Python programs of scripts/check_gpu.py: `workloads.py NAME plain|profiler once|serve`.

`once` warms up, runs the steps, and prints their results and what torch.profiler saw.
`serve` runs a batch of steps for each line on stdin, and answers with the seconds that a step took.
"""

import contextlib
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Step = Callable[[], Any]

# "cpu" tries the script itself on a machine without a GPU.
DEVICE = os.environ.get("MIPTEST_DEVICE", "cuda")
STEPS = 50 if DEVICE == "cuda" else 1


def load(name: str) -> Any:
    return importlib.import_module(name)


def resnet(compiled: bool = False) -> Step:
    torch = load("torch")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    kind = torch.float16 if DEVICE == "cuda" else torch.float32
    model = load("torchvision").models.resnet50().to(DEVICE, kind).eval()
    image = torch.randn(1, 3, 224, 224, device=DEVICE, dtype=kind)
    model = torch.compile(model) if compiled else model
    return lambda: model(image)


def resnet_graph() -> Step:
    torch, step = load("torch"), resnet()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = step()
    # The closure keeps `step`, and with it the model and the input that the graph reads.
    return lambda: (step, graph.replay(), output)[-1]


def gpt2() -> Step:
    """One token, after a prompt of 32, with random weights."""
    torch, transformers = load("torch"), load("transformers")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).to(DEVICE, torch.float16).eval()
    prompt = torch.arange(33, device=DEVICE)[None]
    cache = model(prompt[:, :32], use_cache=True).past_key_values

    def step() -> Any:
        logits = model(prompt[:, 32:], past_key_values=cache, use_cache=True).logits
        cache.crop(-1)
        return logits

    return step


def matmul() -> Step:
    torch = load("torch")
    torch.manual_seed(0)
    matrix = torch.randn(2048, 2048, device=DEVICE)
    return lambda: (matrix @ matrix).softmax(-1)


def jax() -> Step:
    numpy = load("jax.numpy")
    matrix = numpy.linspace(0, 1, 1 << 20).reshape(1024, 1024)
    function = load("jax").jit(lambda m: numpy.tanh(m @ m / 1024))
    return lambda: function(matrix)


def cupy() -> Step:
    cupy = load("cupy")
    matrix = cupy.linspace(0, 1, 1 << 20).reshape(1024, 1024)
    return lambda: cupy.tanh(matrix @ matrix / 1024)


WORKLOADS: dict[str, Callable[[], Step]] = {
    "resnet": resnet,
    "resnet_graph": resnet_graph,
    "resnet_compiled": lambda: resnet(compiled=True),
    "gpt2": gpt2,
    "matmul": matmul,
    "jax": jax,
    "cupy": cupy,
}


def run_steps(step: Step) -> list[float]:
    """Each step ends by fetching a few results, as a request would."""
    return [sum(step().reshape(-1)[:8].tolist()) for _ in range(STEPS)]


def profiling(is_on: bool) -> Any:
    if not is_on:
        return contextlib.nullcontext()
    profiler = load("torch.profiler")
    return profiler.profile(activities=[getattr(profiler.ProfilerActivity, DEVICE.upper())])


def kernels_of(profile: Any) -> list[tuple[str, int, float]]:
    """Name, launches and milliseconds."""
    on_gpu = [event for event in profile.key_averages() if event.device_type.name == "CUDA"]
    return [
        (e.key, e.count, e.device_time_total / 1000)
        for e in on_gpu
        if not e.key.startswith(("Memcpy", "Memset"))
    ]


def forget_warm_up() -> None:
    """mip_reset() of mip.h, if the library is there."""
    ctypes = load("ctypes")
    with contextlib.suppress(ValueError):
        (ctypes.CFUNCTYPE(None) * 5).in_dll(ctypes.CDLL(None), "mip_api_1")[4]()


def main() -> None:
    name, tool, job = sys.argv[1:]
    step = WORKLOADS[name]()
    run_steps(step)
    if job == "once":
        forget_warm_up()
        with profiling(tool == "profiler") as profile:
            results = run_steps(step)
        print(json.dumps({"results": results, "kernels": kernels_of(profile) if profile else None}))
        return
    print("ready", flush=True)
    for _ in sys.stdin:
        with profiling(tool == "profiler"):
            start = time.perf_counter()
            run_steps(step)
            seconds = time.perf_counter() - start
        print(seconds / STEPS, flush=True)


if __name__ == "__main__":
    main()
