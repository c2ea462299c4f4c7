"""Builds small Chrome traces for tests, and runs `mip analyze` on them. Times are microseconds."""

import gzip
import json
from collections import defaultdict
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


def check_trace_format(trace):
    """The rules of Chrome's trace event format that a viewer relies on. Load the trace with `exact`."""
    required = {
        "X": {"cat", "dur"},
        "M": {"args"},
        "C": {"args"},
        "s": {"cat", "id"},
        "f": {"cat", "id", "bp"},
    }
    threads = defaultdict(list)
    for event in trace["traceEvents"]:
        assert event.keys() >= {"name", "ts", "pid", "tid"} | required[event["ph"]]
        assert (
            isinstance(event["name"], str) and isinstance(event["pid"], int) and isinstance(event["tid"], int)
        )
        if event["ph"] == "X":
            assert event["ts"] >= 0 and event["dur"] >= 0
            threads[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for intervals in threads.values():
        ends = []
        for start, end in sorted(intervals, key=lambda interval: (interval[0], -interval[1])):
            while ends and ends[-1] <= start:
                ends.pop()
            assert not ends or end <= ends[-1], "spans of a thread must nest"
            ends.append(end)
    arrows = [event for event in trace["traceEvents"] if event["ph"] in "sf"]
    tails = {(arrow["cat"], arrow["id"]) for arrow in arrows if arrow["ph"] == "s"}
    for arrow in arrows:
        assert (arrow["cat"], arrow["id"]) in tails
        assert any(start <= arrow["ts"] <= end for start, end in threads[arrow["pid"], arrow["tid"]])
