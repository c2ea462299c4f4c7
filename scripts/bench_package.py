#!/usr/bin/env python3
"""The cost of `with stage()` in libmip and in ml-inference-profiler, which must both be installed."""

import importlib
import platform
import statistics
import time
from typing import Any

CALLS, ROUNDS = 20_000, 41
PACKAGES = ["libmip", "ml_inference_profiler"]


def nanoseconds_a_stage(profiler: Any) -> float:
    start = time.thread_time_ns()
    for _ in range(CALLS):
        with profiler.stage("step"):
            pass
    return (time.thread_time_ns() - start) / CALLS


def measure(package: str, is_nested: bool) -> float:
    profiler = importlib.import_module(package).Profiler()
    if not is_nested:
        return nanoseconds_a_stage(profiler)
    with profiler.stage("request"):
        return nanoseconds_a_stage(profiler)


def main() -> None:
    print(f"Python {platform.python_version()}; CPU time, the median of {ROUNDS} interleaved rounds")
    for title, is_nested in (("top level", False), ("nested", True)):
        rounds = [[measure(package, is_nested) for package in PACKAGES] for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{title:10} libmip {ours:.0f} ns, ml-inference-profiler {theirs:.0f} ns: 1/{theirs / ours:.1f}"
        )


if __name__ == "__main__":
    main()
