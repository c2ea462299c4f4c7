"""Builds small Chrome traces for tests, and runs `mip analyze` on them. Times are microseconds."""

import gzip
import json
from decimal import Decimal

from harness import mip


def span(category, name, start, duration, tid=1, pid=100, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": duration,
        "args": args,
    }


def stage(name, start, duration, tid=1):
    return span("user_annotation", name, start, duration, tid)


def operator(name, start, duration, tid=1):
    return span("cpu_op", name, start, duration, tid)


def call(correlation, start, duration=5, name="cudaLaunchKernel", tid=1):
    return span("cuda_runtime", name, start, duration, tid, correlation=correlation)


def kernel(name, start, duration, correlation=None, stream=7, device=0, category="kernel", **args):
    if correlation is not None:
        args["correlation"] = correlation
    return span(category, name, start, duration, stream, device, stream=stream, device=device, **args)


def copy(start, duration, correlation=None, rate=1.0, name="Memcpy HtoD (Pinned -> Device)", **more):
    more["memory bandwidth (GB/s)"] = rate
    return kernel(name, start, duration, correlation, category="gpu_memcpy", **more)


def save(path, events, rank=None, **header):
    if rank is not None:
        header["distributedInfo"] = {"rank": rank}
    path.write_text(json.dumps({**header, "traceEvents": events}, indent=1))
    return path


def analyze(*arguments):
    return json.loads(mip("analyze", "--json", *arguments).stdout)


def analyze_events(folder, events, *flags, **header):
    """The results for the one rank that these events make."""
    return analyze(save(folder / "trace.json", events, **header), *flags)["ranks"][0]


def load(path, exact=False):
    """A gzipped trace. With `exact`, its fractions are Decimals."""
    return json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal if exact else float)


def by(key, rows):
    return {row[key]: row for row in rows}
