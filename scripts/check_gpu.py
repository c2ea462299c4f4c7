#!/usr/bin/env python3
"""Checks mip on this machine's GPU, and measures what it costs there beside torch.profiler.

Run it with a Python that has PyTorch for CUDA and torchvision; it also uses transformers, JAX, CuPy and nvcc
where they are installed, and says what it left out. It exits with 1 if a check fails, or if none could run.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "scripts/gpu_programs"
MODES = ("events", "cupti")
NEEDS = {
    "matmul": "torch",
    "resnet": "torchvision",
    "resnet_graph": "torchvision",
    "resnet_compiled": "torchvision",
    "gpt2": "transformers",
    "jax": "jax",
    "cupy": "cupy",
}
BENCHMARKS = ("resnet", "resnet_graph", "gpt2")
Command = Sequence[str | Path]


class Checker:
    def __init__(self, build: Path, folder: Path) -> None:
        self.build, self.folder = build, folder
        self.outcomes: list[bool] = []

    def check(self, holds: bool, what: str) -> None:
        self.outcomes.append(holds)
        print("ok     " if holds else "FAILED ", what, flush=True)

    def close(self, ours: float | None, theirs: float, tolerance: float, what: str) -> None:
        holds = ours is not None and abs(ours - theirs) <= tolerance * theirs
        self.check(holds, f"{what}: {ours} ms, within {tolerance:.0%} of torch.profiler's {theirs:.3f} ms")

    def environment(self, mode: str | None, reports: str) -> dict[str, str]:
        settings = {
            "LD_PRELOAD": str(self.build / "libmip.so"),
            "MIP_OUTPUT": f"{reports}/",
            "MIP_QUIET": "1",
        }
        return dict(os.environ) | (settings | {"MIP_CUDA": mode} if mode else {})

    def run(self, command: Command, mode: str | None = None) -> tuple[str, dict[str, Any]]:
        """The output, and the `cuda` of the process that launched the most."""
        reports = tempfile.mkdtemp(dir=self.folder)
        output = subprocess.check_output(command, env=self.environment(mode, reports), text=True)
        sections = [json.loads(path.read_text())["cuda"] for path in Path(reports).glob("mip-*.json")]
        empty = {"launches": 0, "graph_launches": 0, "timing": "none", "kernels": [], "graphs": []}
        return output, max(
            filter(None, sections), key=lambda s: s["launches"] + s["graph_launches"], default=empty
        )

    def check_cuda_c(self, name: str, flags: list[str]) -> None:
        nvcc, program = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"), self.folder / name
        if not nvcc:
            print(f"skipped {name}: no nvcc")
            return
        stubs = Path(nvcc).resolve().parent.parent / "lib64/stubs"
        subprocess.run(
            [nvcc, "-arch=all-major", PROGRAMS / "saxpy.cu", "-o", program, f"-L{stubs}", *flags], check=True
        )
        expected, _ = self.run([program])
        for mode in MODES:
            output, cuda = self.run([program], mode)
            self.check(output == expected, f"{name}, {mode}: the same result")
            self.check(
                (cuda["launches"], cuda["timing"]) == (100, mode), f"{name}, {mode}: 100 launches, timed"
            )

    def check_python(self, name: str) -> None:
        expected = json.loads(self.run(workload(name, "plain", "once"))[0])["results"]
        has_peer = name not in ("jax", "cupy")
        peer = json.loads(self.run(workload(name, "profiler", "once"))[0])["kernels"] if has_peer else []
        for mode in MODES:
            output, cuda = self.run(workload(name, "plain", "once"), mode)
            self.check(json.loads(output)["results"] == expected, f"{name}, {mode}: the same results")
            self.check(cuda["timing"] == mode, f"{name}, {mode}: timed by {cuda['timing']}")
            if has_peer:
                self.compare(f"{name}, {mode}", cuda, peer)

    def compare(self, what: str, cuda: dict[str, Any], peer: list[tuple[str, int, float]]) -> None:
        launches, total = sum(row[1] for row in peer), sum(row[2] for row in peer)
        is_exact = cuda["timing"] == "cupti"
        if cuda["graph_launches"] and not is_exact:
            print(f"note    {what}: {cuda['gpu_ms']} ms, with gaps; the kernels take {total:.3f} ms")
            return
        ours = sum(row["launches"] for row in cuda["kernels"])
        self.check(ours == launches > 0, f"{what}: {ours} launches, as torch.profiler's {launches}")
        if is_exact:
            self.close(
                sum(row["total_ms"] or 0 for row in cuda["kernels"]), total, 0.03, f"{what}, all kernels"
            )
        elif launches and total >= 0.05 * launches:
            self.close(cuda.get("gpu_ms"), total, 0.1, f"{what}, all stages")
        times = {demangled(row["symbol"]): row["total_ms"] for row in cuda["kernels"]}
        for kernel, count, ms in peer:
            if ms >= 0.05 * count:
                self.close(
                    times.get(kernel.replace(" ", "")),
                    ms,
                    0.03 if is_exact else 0.1,
                    f"{what}, {kernel[:50]}",
                )

    def benchmark(self, name: str, rounds: int, processes: int) -> None:
        """All four stay alive and take turns. Processes differ by chance, so there are several of each."""
        seconds: dict[str, list[float]] = {tool: [] for tool in ("plain", *MODES, "profiler")}
        for _ in range(processes):
            with contextlib.ExitStack() as stack:
                servers = {tool: stack.enter_context(self.start(name, tool)) for tool in seconds}
                for _ in range(rounds):
                    for tool, server in servers.items():
                        print(file=server.stdin, flush=True)
                        seconds[tool].append(float(answer(server)))
        median = {tool: statistics.median(times) for tool, times in seconds.items()}
        ratio = {tool: time / median["plain"] for tool, time in median.items()}
        print(
            f"figure  {name}: {median['plain'] * 1000:.3f} ms a step;",
            *(f"{t} {r:.3f}x" for t, r in ratio.items()),
        )
        self.check(ratio["events"] <= 1.02, f"{name}: events adds at most 2%")
        self.check(ratio["cupti"] <= ratio["profiler"], f"{name}: cupti is no slower than torch.profiler")

    def start(self, name: str, tool: str) -> "subprocess.Popen[str]":
        variables = self.environment(tool if tool in MODES else None, str(self.folder))
        pipe = subprocess.PIPE
        server = subprocess.Popen(
            workload(name, tool, "serve"), env=variables, stdin=pipe, stdout=pipe, text=True
        )
        answer(server)
        return server


def answer(server: "subprocess.Popen[str]") -> str:
    line = server.stdout.readline() if server.stdout else ""
    if not line:
        raise subprocess.CalledProcessError(server.wait(), server.args)
    return line


def workload(name: str, tool: str, job: str) -> list[str]:
    return [sys.executable, str(PROGRAMS / "workloads.py"), name, tool, job]


def demangled(symbol: str) -> str:
    return "".join(subprocess.check_output(["c++filt"], input=symbol, text=True).split())


def main() -> int:
    native = {"static_runtime": ["-cudart=static"], "direct": ["-DDIRECT", "-lcuda"]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join([*native, *NEEDS])}; all by default")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=10, help="turns of each benchmark process; 0 for none")
    parser.add_argument("--processes", type=int, default=3, help="of each kind, in a benchmark")
    options = parser.parse_args()
    if unknown := set(options.names) - {*native, *NEEDS}:
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    if not (options.build / "libmip.so").exists():
        parser.error(f"there is no libmip.so in {options.build}; build it first")
    if shutil.which("nvidia-smi"):
        subprocess.run(
            ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=False
        )
    elif "MIPTEST_DEVICE" not in os.environ:
        sys.exit("There is no nvidia-smi here: this script needs an NVIDIA GPU and its driver.")
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(options.build.resolve(), Path(folder))
        for name in options.names or [*native, *NEEDS]:
            try:
                if name in native:
                    checker.check_cuda_c(name, native[name])
                elif not importlib.util.find_spec(NEEDS[name]):
                    print(f"skipped {name}: no {NEEDS[name]}")
                else:
                    checker.check_python(name)
                    if name in BENCHMARKS and options.rounds:
                        checker.benchmark(name, options.rounds, options.processes)
            except subprocess.CalledProcessError as error:
                checker.check(False, f"{name}: {error}")
    print(f"{sum(checker.outcomes)} of {len(checker.outcomes)} checks hold.")
    return 0 if checker.outcomes and all(checker.outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
