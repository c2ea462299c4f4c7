#!/usr/bin/env python3
"""What Python stages cost, beside cProfile, VizTracer, torch.profiler and ml-inference-profiler.

Needs a build and scripts/install-test-programs.sh. Each figure is the least CPU time of the measured thread
over many short runs, in several processes that take turns with the other tools'.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MIPTEST_BUILD", ROOT / "build")).resolve()
CACHE = Path(os.environ.get("MIPTEST_CACHE", Path.home() / ".cache/mip"))
PYTHONS = {f"3.{minor}": CACHE / f"python3.{minor}/bin/python" for minor in range(10, 15)}
# These two have PyTorch and the peers.
EQUIPPED = {"3.11": CACHE / "venv/bin/python", "3.13": PYTHONS["3.13"]}

SETTINGS = {
    "mip": {"MIP_STAGES": "py:__main__.named"},
    "mip modules": {"MIP_STAGES": "", "MIP_TORCH": "modules"},
    "mip modules and operators": {"MIP_STAGES": "pytorch", "MIP_TORCH": "modules"},
}
Times = dict[str, dict[str, float]]


def run_once(python: Path, tool: str, loads: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("MIP_")}
        variables |= {"PYTHONHASHSEED": "0", "PYTHONPATH": str(BUILD / "python")}
        if tool in SETTINGS:
            variables |= SETTINGS[tool] | {"LD_PRELOAD": str(BUILD / "libmip.so"), "MIP_BUFFER": "256"}
        command = [str(python), str(ROOT / "scripts/bench_python_load.py"), tool, *loads]
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        # A call that was dropped, or never hooked, would be cheap.
        reports = [json.loads(path.read_text()) for path in Path(folder).glob("mip-*.json")]
        if tool in SETTINGS and not any(r["stage_calls"] and not r["dropped_calls"] for r in reports):
            sys.exit(f"{tool} did not record every call:\n{done.stderr}")
    times: dict[str, float] = json.loads(done.stdout)
    return times


def measure(python: Path, tools: list[str], loads: list[str], rounds: int) -> Times:
    runs = [{tool: run_once(python, tool, loads) for tool in ["none", *tools]} for _ in range(rounds)]
    return {tool: {load: min(run[tool][load] for run in runs) for load in loads} for tool in runs[0]}


def print_head(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|", flush=True)


def functions(rounds: int) -> None:
    print_head("Python", "Tool", "Added to a call", "Added to other code")
    for version, python in (PYTHONS | EQUIPPED).items():
        tools = ["mip", "cProfile", *(["VizTracer"] if version in EQUIPPED else [])]
        times = measure(python, tools, ["call", "other"], rounds)
        for tool in tools:
            call = times[tool]["call"] - times["none"]["call"]
            other = times[tool]["other"] / times["none"]["other"] - 1
            print(f"| {version} | {tool} | {call:.0f} ns | {other:.1%} |", flush=True)


def modules(rounds: int) -> None:
    print_head("Python", "Tool", "A pass", "Added", "Of what torch.profiler adds")
    for version, python in EQUIPPED.items():
        tools = ["mip modules", "mip modules and operators", "torch.profiler"]
        times = {tool: row["model"] / 1e6 for tool, row in measure(python, tools, ["model"], rounds).items()}
        for tool, ms in times.items():
            added = ms - times["none"]
            share = added / (times["torch.profiler"] - times["none"])
            print(f"| {version} | {tool} | {ms:.3f} ms | {added:.3f} ms | {share:.1%} |", flush=True)


def marks(rounds: int) -> None:
    print_head("Python", "libmip's `with stage()`", "ml-inference-profiler's", "Ratio")
    for version, python in EQUIPPED.items():
        ours, theirs = measure(python, [], ["libmip", "ml_inference_profiler"], rounds)["none"].values()
        print(f"| {version} | {ours:.0f} ns | {theirs:.0f} ns | {ours / theirs:.2f} |", flush=True)


def main() -> None:
    parts = {"functions": (functions, 5), "modules": (modules, 2), "marks": (marks, 3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, help="processes for each figure")
    options = parser.parse_args()
    for name, (part, rounds) in parts.items():
        if options.only in (None, name):
            part(options.rounds or rounds)


if __name__ == "__main__":
    main()
