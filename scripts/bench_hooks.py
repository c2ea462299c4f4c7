#!/usr/bin/env python3
"""What recording costs, beside uftrace and bare clock reads, in one run.

usage: scripts/bench_hooks.py [call] [rate] [memory] [startup] [torch] [llama]

Run it with the tests' Python. Needs build/, uftrace, and scripts/install-test-programs.sh.
docs/performance.md has the method.
"""

import contextlib
import importlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
harness, recorder = map(importlib.import_module, ("harness", "recorder"))

CACHE = harness.CACHE
Command = Sequence[str | Path]
Way = TypeVar("Way")
Result = TypeVar("Result")
TESTS, TOKENS = 40, 16  # for each llama-bench process, and for each test
BARE = {**os.environ, "LD_PRELOAD": str(harness.LIBMIP)}


def preloading(**settings: str) -> dict[str, str]:
    variables = {f"MIP_{name.upper()}": value for name, value in settings.items()}
    return {**BARE, "MIP_QUIET": "1", **variables}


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


def in_either_order(measure: Callable[[Way], Result], a: Way, b: Way, turn: int) -> tuple[Result, Result]:
    if turn % 2:
        return measure(a), measure(b)
    of_b = measure(b)
    return measure(a), of_b


def call() -> None:
    for rate in ("5e6", "inf"):
        call_at(rate)


def call_at(rate: str) -> None:
    plain, with_mcount = compile_calls("calls"), compile_calls("calls-pg", "-pg")
    rows: dict[str, list[float]] = {"plain": [], "clock": [], "mip": [], "uftrace": []}
    dropped = 0
    for _ in range(11):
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


def memory() -> None:
    calls, peak_mib = 1_000_000_000, 0.0
    command: Command = [compile_calls("calls"), "paced", str(calls), "1e7"]
    program = subprocess.Popen(command, env=preloading(stages="empty"), stdout=subprocess.PIPE, text=True)
    time.sleep(1)
    collector = recorder.collector_of(recorder.recording_of(program.pid))
    while program.poll() is None:
        with contextlib.suppress(OSError, TypeError):  # it has just ended
            peak_mib = recorder.memory_mib(collector)
        time.sleep(0.5)
    seconds, report = float(program.communicate()[0]), take_report()
    print(f"Memory: the collector's peak is {peak_mib:.1f} MiB after {calls:,} calls (goal: 64)")
    print(f"  at {calls / seconds / 1e6:.1f} million a second, with {report['dropped_calls']:,} dropped")


def print_start(name: str, command: Command, hooked: dict[str, str], pairs: int) -> None:
    """Once it has started, the command prints CLOCK_MONOTONIC and its thread's CPU time, in milliseconds."""

    def measure(environment: dict[str, str] | None) -> tuple[float, ...]:
        time.sleep(0.05)  # the collector of one run must not slow the next
        start = time.monotonic() * 1e3
        started, computed = map(float, output(command, environment).split())
        return started - start, started - start - computed, time.monotonic() * 1e3 - start

    turns = [in_either_order(measure, None, hooked, turn) for turn in range(pairs + 1)][1:]
    for report in Path().glob("mip-*.json"):
        report.unlink()
    for i, part in enumerate(("start-up", "of which waiting", "with the exit")):
        added, error = median_with_error([ours[i] - plain[i] for plain, ours in turns])
        usual = statistics.median(plain[i] for plain, _ in turns)
        print(f"{name}, {part}: {added:+.1f} ± {error:.1f} ms on {usual:.1f} ms")


def startup() -> None:
    small: Command = [compile_calls("calls"), "start"]
    print_start("A small program (goal: 1.5)", small, BARE, 200)
    print_start("  with a setting", small, preloading(), 200)
    print_start("  with a stage named", small, preloading(stages="empty"), 200)


def torch() -> None:
    source = "import time, torch; print(time.monotonic() * 1e3, time.thread_time() * 1e3)"
    print_start("import torch (goal: 50)", [CACHE / "venv/bin/python", "-c", source], BARE, 40)


@contextlib.contextmanager
def llama_bench(
    model: Path, threads: int, environment: dict[str, str] | None
) -> Iterator[Callable[[], float]]:
    """Gives a function that lets it run one test, for the milliseconds a token. Between tests it is stopped,
    with its collector; each test begins with a warm-up, so the stop falls outside the timed part."""
    flags = f"-p 0 -n {','.join([str(TOKENS)] * (TESTS + 3))} -r 1 -t {threads} -o jsonl".split()
    command: Command = [CACHE / "llama/bin/llama-bench", "-m", model, *flags]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as bench:
        assert bench.stdout
        results = map(json.loads, bench.stdout)
        next(results)
        pids = [bench.pid]
        if environment:
            pids.append(recorder.collector_of(recorder.recording_of(bench.pid)))

        def send(number: int) -> None:
            for pid in pids:
                os.kill(pid, number)

        def take_turn() -> float:
            send(signal.SIGCONT)
            result = next(results, None)
            assert result, (
                f"llama-bench {'with' if environment else 'without'} mip ended early: {bench.wait()}"
            )
            send(signal.SIGSTOP)
            return float(result["avg_ns"]) / TOKENS / 1e6

        next(results)
        send(signal.SIGSTOP)
        try:
            yield take_turn
        finally:
            send(signal.SIGCONT)
            bench.communicate()


def llama() -> None:
    model = CACHE / "bench-8x512.gguf"
    if not model.exists():
        output([sys.executable, ROOT / "tests/real/programs/tiny_gguf.py", model, "8", "512"])
    for threads in sorted({1, os.cpu_count() or 1}):
        turns: list[tuple[float, float]] = []
        for _ in range(20):
            with (
                llama_bench(model, threads, None) as plain,
                llama_bench(model, threads, preloading()) as ours,
            ):
                turns += [in_either_order(lambda run: run(), plain, ours, turn) for turn in range(TESTS)]
        loss, error = median_with_error([100 * (hooked / ms - 1) for ms, hooked in turns])
        calls = take_report()["stage_calls"] / (TESTS + 3) / (TOKENS + 1)
        print(f"llama-bench, {threads} threads, {statistics.median(ms for ms, _ in turns):.1f} ms ", end="")
        print(f"and {calls:.0f} stage calls a token: {loss:+.2f}% ± {error:.2f} (goal: 1)")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        f.__name__: f for f in (call, rate, memory, startup, torch, llama)
    }
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
