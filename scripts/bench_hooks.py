#!/usr/bin/env python3
"""What recording costs, beside uftrace and bare clock reads, in one run.

usage: scripts/bench_hooks.py [call] [rate] [memory] [startup] [llama]

Needs build/, uftrace, and scripts/install-test-programs.sh. docs/performance.md has the method.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("MIPTEST_CACHE", Path.home() / ".cache/mip"))
Command = Sequence[str | Path]


def preloading(**settings: str) -> dict[str, str]:
    variables = {f"MIP_{name.upper()}": value for name, value in settings.items()}
    return {**os.environ, "LD_PRELOAD": str(ROOT / "build/libmip.so"), "MIP_QUIET": "1", **variables}


def output(command: Command, environment: dict[str, str] | None = None) -> str:
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def take_report() -> Any:
    paths = sorted(Path().glob("mip-*.json"), key=lambda path: path.stat().st_mtime)
    report = json.loads(paths[-1].read_text())
    for path in paths:
        path.unlink()
    return report


def compile_calls(name: str, *flags: str) -> Path:
    source = ROOT / "scripts/programs/calls.c"
    output(["gcc", "-O2", f"-I{ROOT}/tests/programs", source, "-o", name, *flags])
    return Path(name).resolve()


def median_with_error(values: list[float]) -> tuple[float, float]:
    """The median, and half its 95% confidence interval."""
    low, _, high = statistics.quantiles(values)
    return statistics.median(values), 1.57 * (high - low) / len(values) ** 0.5


def call() -> None:
    for rate in ("5e6", "inf"):
        call_at(rate)


def call_at(rate: str) -> None:
    plain, with_mcount = compile_calls("calls"), compile_calls("calls-pg", "-pg")
    rows: dict[str, list[float]] = {"plain": [], "clock": [], "mip": [], "uftrace": []}
    dropped = 0
    for _ in range(3):
        unhooked, clock, _ = output([plain, "cost", rate]).split()
        hooked, _, made = output([plain, "cost", rate], preloading(stages="empty")).split()
        report = take_report()
        assert report["stage_calls"] + report["dropped_calls"] == int(made)
        dropped += report["dropped_calls"]
        peer = output(
            ["uftrace", "record", "--no-libcall", "--no-event", "-F", "empty", with_mcount, "cost", rate]
        )
        for row, value in zip(rows.values(), (unhooked, clock, hooked, peer.split()[0]), strict=True):
            row.append(float(value))
    ns = {name: statistics.median(values) for name, values in rows.items()}
    print(f"Empty call at {rate}/s: {ns['plain']:.1f} ns plain, {ns['mip']:.1f} hooked, {dropped} dropped")
    print(f"  two clock reads {ns['clock']:.1f} ns: {ns['mip'] / ns['clock']:.2f} times that (goal: 1.5)")
    print(f"  uftrace {ns['uftrace']:.1f} ns: {ns['mip'] / ns['uftrace']:.2f} of that (goal: 0.33)")


def rate() -> None:
    calls = 50_000_000
    seconds = float(output([compile_calls("calls"), "paced", str(calls), "5e6"], preloading(stages="empty")))
    report = take_report()
    print(f"Rate: {report['stage_calls']:,} of {calls:,} calls recorded at {calls / seconds / 1e6:.2f} M/s")


def collector_status(program: int) -> Path | None:
    """The /proc status file of the process, other than the program, that maps the program's recording."""
    maps = Path(f"/proc/{program}/maps").read_text().split()
    recordings = {word for word in maps if word.endswith("/recording")}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if process.name != str(program) and recordings & set((process / "maps").read_text().split()):
                return process / "status"
        except OSError:
            continue
    return None


def memory() -> None:
    calls, peak_kib, status = 1_000_000_000, 0, None
    command: Command = [compile_calls("calls"), "paced", str(calls), "inf"]
    program = subprocess.Popen(command, env=preloading(stages="empty"), stdout=subprocess.PIPE, text=True)
    while program.poll() is None:
        status = status or collector_status(program.pid)
        if status and status.exists():
            peak_kib = int(status.read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.5)
    seconds, report = float(program.communicate()[0]), take_report()
    print(f"Memory: the collector's peak is {peak_kib / 1024:.1f} MiB after {calls:,} calls (goal: 64)")
    print(f"  at {calls / seconds / 1e6:.1f} million a second, with {report['dropped_calls']:,} dropped")


def added_ms(command: Command, pairs: int) -> str:
    def wall_ms(environment: dict[str, str] | None) -> float:
        start = time.perf_counter()
        output(command, environment)
        elapsed = time.perf_counter() - start
        time.sleep(0.05)  # the collector of one run must not slow the next
        return elapsed * 1e3

    times = [(wall_ms(None), wall_ms(preloading())) for _ in range(pairs + 1)][1:]
    take_report()
    added, error = median_with_error([hooked - plain for plain, hooked in times])
    return f"{added:.1f} ± {error:.1f} ms more than {statistics.median(plain for plain, _ in times):.1f} ms"


def startup() -> None:
    print(f"Start and exit of a small program: {added_ms([compile_calls('calls')], 100)} (goal: 10)")
    print(f"  import torch: {added_ms([CACHE / 'venv/bin/python', '-c', 'import torch'], 12)} (goal: 150)")


def llama() -> None:
    model = CACHE / "bench-12x512.gguf"
    if not model.exists():
        output([sys.executable, ROOT / "tests/real/programs/tiny_gguf.py", model, "12", "512"])

    def token_ms(threads: int, environment: dict[str, str] | None) -> float:
        flags = f"-p 0 -n 32 -r 5 -t {threads} -o json".split()
        (result,) = json.loads(output([CACHE / "llama/bin/llama-bench", "-m", model, *flags], environment))
        return float(statistics.median(result["samples_ns"])) / 32 / 1e6

    for threads in sorted({1, os.cpu_count() or 1}):
        plain, losses = [], []
        for turn in range(20):
            order = [None, preloading()][:: 1 if turn % 2 else -1]
            ms = {environment is not None: token_ms(threads, environment) for environment in order}
            plain.append(ms[False])
            losses.append(100 * (ms[True] / ms[False] - 1))
        loss, error = median_with_error(losses)
        print(f"llama-bench, {threads} threads, {statistics.median(plain):.1f} ms a token: ", end="")
        print(f"{loss:+.2f}% ± {error:.2f} with {take_report()['stage_calls']:,} stage calls a run (goal: 1)")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {f.__name__: f for f in (call, rate, memory, startup, llama)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
