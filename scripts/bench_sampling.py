#!/usr/bin/env python3
"""Measures what sampling at 99 Hz costs a PyTorch program, beside `perf record --call-graph dwarf`.

Usage: scripts/bench_sampling.py [ROUNDS]   Run it with the tests' Python, which has PyTorch.

One process does the same work again and again while the sampler is switched on and off, since two
processes differ by more than the cost. There are no stages, so the figures are those of sampling alone.
"""

import importlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from servers import cpu_seconds, harness, recorder


def work() -> None:
    """For each line on stdin, runs a small transformer and prints the CPU time that it took."""
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    model, tokens = torch.nn.TransformerEncoderLayer(256, 4, 1024).eval(), torch.randn(64, 2, 256)
    for _ in sys.stdin:
        start = time.process_time()
        with torch.no_grad():
            for _ in range(25):
                model(tokens)
        print(time.process_time() - start, flush=True)


def compare(name: str, step: Callable[[], float], switch: Callable[[bool], object], helper: int) -> None:
    ratios, helper_seconds, work_seconds = [], {False: 0.0, True: 0.0}, 0.0
    for number in range(int(sys.argv[1]) if len(sys.argv) > 1 else 150):
        seconds = {}
        for is_on in (True, False) if number % 2 else (False, True):
            switch(is_on)
            before = cpu_seconds(helper)
            seconds[is_on] = step()
            helper_seconds[is_on] += cpu_seconds(helper) - before
        ratios.append(seconds[True] / seconds[False] - 1)
        work_seconds += seconds[False]
    switch(False)
    low, median, high = statistics.quantiles(ratios)
    margin = 1.57 * (high - low) / len(ratios) ** 0.5
    extra = (helper_seconds[True] - helper_seconds[False]) / work_seconds
    print(f"{name}: the program's CPU time {median:+.2%} ± {margin:.2%}; the sampler's own {extra:.2%} of it")


def compare_perf(folder: str, pid: int, step: Callable[[], float]) -> None:
    (orders, to_perf), (from_perf, answers) = os.pipe(), os.pipe()
    command = f"perf record -q -e task-clock -F 99 --call-graph dwarf,32768 -D -1 -p {pid}".split()
    command += ["--control", f"fd:{orders},{answers}", "--no-buildid"]

    def switch(is_on: bool) -> None:
        os.write(to_perf, b"enable\n" if is_on else b"disable\n")
        if not os.read(from_perf, 16):
            sys.exit("perf has ended")

    with subprocess.Popen(command, cwd=folder, pass_fds=(orders, answers)) as perf:
        os.close(answers)
        compare("perf record, which unwinds later", step, switch, perf.pid)
        perf.terminate()


def main() -> None:
    settings = {"LD_PRELOAD": str(harness.LIBMIP), "MIP_STAGES": "", "MIP_SAMPLE": "99", "MIP_QUIET": "1"}
    command = [sys.executable, str(Path(__file__).resolve()), "--work"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, env=os.environ | settings, cwd=folder, stdin=pipe, stdout=pipe) as program,
    ):

        def step() -> float:
            assert program.stdin and program.stdout
            os.write(program.stdin.fileno(), b"\n")
            return float(program.stdout.readline())

        def switch(is_on: bool) -> None:
            harness.mip("ctl", program.pid, "resume" if is_on else "pause")

        for _ in range(10):
            step()
        compare("mip", step, switch, recorder.collector_of(recorder.recording_of(program.pid)))
        if shutil.which("perf"):
            compare_perf(folder, program.pid, step)


if __name__ == "__main__":
    work() if sys.argv[1:] == ["--work"] else main()
