#!/usr/bin/env python3
"""What mip costs a server with no setting, its collector included, beside other profilers.

Usage: scripts/bench_servers.py [--starts N] [--seconds N] [--youth N] [--alone] [service] [llama] [vllm]
Run it with the tests' Python. docs/performance.md has the method.
"""

import argparse
import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from servers import (
    Kind,
    Server,
    Turn,
    cpu_seconds,
    harness,
    llama_server,
    recorder,
    service,
    serving,
    vllm_server,
)

TURN_SECONDS, PEER_TURN_SECONDS, STEADY_SECONDS, SATURATED = 0.03, 0.3, 10, 8


def under_py_spy(server: Server, clients: int, each: int) -> Turn:
    """Its start is left out."""
    command = [str(Path(sys.executable).with_name("py-spy")), "record", "--subprocesses", "--format=raw"]
    with subprocess.Popen(
        [*command, f"--output={os.devnull}", f"--pid={server.process.pid}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as spy:
        if not spy.stdout or b"Sampling" not in spy.stdout.readline():
            sys.exit("py-spy did not start")
        time.sleep(0.1)
        turn = server.load(clients, each, spy.pid)
        spy.send_signal(signal.SIGINT)
        spy.communicate()
    return turn


def under_torch_profiler(server: Server, clients: int, each: int) -> Turn:
    """What it does as it stops, which is most of its work, is left out."""
    server.ask("/start_profile")
    turn = server.load(clients, each)
    server.ask("/stop_profile")
    return turn


def check_recording(folder: Path, served: int) -> None:
    reports = recorder.ended_reports(folder)
    seen = sum(
        route["count"] for report in reports for route in (report.get("requests") or {}).get("routes", [])
    )
    if (
        seen < served
        or not any(r["stage_calls"] for r in reports)
        or not any(r.get("samples") for r in reports)
    ):
        sys.exit(f"mip was not really recording: its reports have {seen} of {served} requests")


Pairs = list[tuple[Turn, Turn]]  # the plain server's turn, and the other's


@dataclass
class Results:
    """For one number of clients."""

    turns: dict[str, list[Pairs]] = field(default_factory=lambda: defaultdict(list))  # by way, and by start
    side_by_side: list[float] = field(
        default_factory=list
    )  # by start: the change in the server's own CPU time
    collector_shares: list[float] = field(default_factory=list)
    collector_mib: float = 0


def measure_collector(server: Server, clients: int, each: int, result: Results) -> None:
    """Its work follows the clock as well as the load, so there is no pause."""
    collector = recorder.collector_of(recorder.recording_of(server.process.pid))
    before, until, spent = cpu_seconds(collector), time.monotonic() + STEADY_SECONDS, 0.0
    while time.monotonic() < until:
        spent += server.load(clients, each).cpu * clients * each
    result.collector_shares.append((cpu_seconds(collector) - before) / spent)
    result.collector_mib = max(result.collector_mib, recorder.memory_mib(collector))


def side_by_side(servers: list[Server], clients: int, each: int, seconds: float) -> float:
    """On one core, the scheduler has two servers take turns of milliseconds. No drift is so fast."""
    cores, ratios, until = os.sched_getaffinity(0), [], time.monotonic() + seconds
    for server in servers:
        server.run_on({max(cores)})
    with ThreadPoolExecutor(2) as pool:
        while time.monotonic() < until:
            turns = {i: pool.submit(servers[i].load, clients, each) for i in random.sample([0, 1], 2)}
            ratios.append(turns[1].result().cpu / turns[0].result().cpu)
    for server in servers:
        server.run_on(cores)
    return statistics.median(ratios) - 1


Way = Callable[[int, int], Turn]


def by_turns(ways: list[Way], clients: int, each: int, seconds: float) -> Pairs:
    pairs: Pairs = []
    until = time.monotonic() + seconds
    while time.monotonic() < until or len(pairs) < 2:
        turns = {i: ways[i](clients, each) for i in random.sample([0, 1], 2)}
        pairs.append((turns[0], turns[1]))
    return pairs


def measure(kind: Kind, options: argparse.Namespace, results: dict[int, Results], folder: Path) -> None:
    with contextlib.ExitStack() as stack:
        plain = stack.enter_context(serving(kind, folder / "plain"))
        ours = stack.enter_context(serving(kind, folder / "mip", LD_PRELOAD=str(harness.LIBMIP)))
        servers = [plain, ours]
        peers: dict[str, Way] = {
            "py-spy": lambda clients, each: under_py_spy(plain, clients, each),
            "torch.profiler": lambda clients, each: under_torch_profiler(plain, clients, each),
        }
        if not options.alone and "OpenTelemetry" in kind.peers:
            variables = {"PYTHONPATH": str(harness.CACHE / "opentelemetry"), "WITH_OPENTELEMETRY": "1"}
            servers.append(stack.enter_context(serving(kind, folder / "otel", **variables)))
            peers["OpenTelemetry"] = servers[-1].load
        for server in servers:
            recorder.wait_until(server.is_ready, 900)
        # mip looks more often at a program that is young, so that a short run has something to show.
        until = time.monotonic() + options.youth
        while time.monotonic() < until:
            for server in servers:
                server.ask(kind.path)

        sizes = {}
        for clients, result in results.items():
            rate = [server.load(clients, 2).throughput for server in servers * 2][-1] / clients
            short, sizes[clients] = (max(round(rate * s), 1) for s in (TURN_SECONDS, PEER_TURN_SECONDS))
            ways: list[Way] = [plain.load_for_a_turn, ours.load_for_a_turn]
            result.turns["mip"].append(by_turns(ways, clients, short, options.seconds))
            for server in servers:
                server.send(signal.SIGCONT)
            measure_collector(ours, clients, sizes[clients], result)
            if not kind.spins:
                result.side_by_side.append(
                    side_by_side([plain, ours], clients, sizes[clients], options.seconds)
                )
        # The peers come last, since they leave their marks on the plain server.
        for name in () if options.alone else kind.peers:
            for clients, result in results.items():
                pairs = by_turns([plain.load, peers[name]], clients, sizes[clients], options.seconds / 4)
                result.turns[name].append(pairs)
    check_recording(folder / "mip", ours.served)


def p99(turns: list[Turn]) -> float:
    return statistics.quantiles([s for turn in turns for s in turn.latencies], n=100, method="inclusive")[-1]


def changes(pairs: Pairs) -> tuple[float, float, float]:
    """In CPU time, throughput and p99."""
    return (
        statistics.median(other.cpu / plain.cpu - 1 for plain, other in pairs),
        statistics.median(other.throughput / plain.throughput - 1 for plain, other in pairs),
        p99([other for _, other in pairs]) / p99([plain for plain, _ in pairs]) - 1,
    )


def resample(starts: list[Pairs]) -> Pairs:
    """Starts differ more than the turns of one do, so both are drawn."""
    return [
        pair
        for pairs in random.choices(starts, k=len(starts))
        for pair in random.choices(pairs, k=len(pairs))
    ]


def margin_of_median(values: list[float]) -> float:
    return 1.96 * statistics.stdev(
        statistics.median(random.choices(values, k=len(values))) for _ in range(300)
    )


def show(name: str, clients: int, result: Results) -> None:
    plain = [turn for pairs in result.turns["mip"] for turn, _ in pairs]
    cpu, rate = statistics.median(t.cpu for t in plain), statistics.median(t.throughput for t in plain)
    share = statistics.median(result.collector_shares)
    usual = f"{1e3 * cpu:.2f} ms of CPU, {rate:.1f} a second, p99 {1e3 * p99(plain):.1f} ms"
    print(f"{name}, {clients} at once: {usual}")
    for way, starts in result.turns.items():
        resampled = [changes(resample(starts)) for _ in range(300)]
        margins = [1.96 * statistics.stdev(column) for column in zip(*resampled, strict=True)]
        figures = [*changes([pair for pairs in starts for pair in pairs])]
        figures[0] += share if way == "mip" else 0
        parts = zip(("CPU", "throughput", "p99"), figures, margins, strict=True)
        print(
            f"  {way:15}", ", ".join(f"{title} {value:+.1%} ± {margin:.1%}" for title, value, margin in parts)
        )
    if result.side_by_side:
        totals = [sum(both) for both in zip(result.side_by_side, result.collector_shares, strict=True)]
        total, margin = statistics.median(totals), margin_of_median(totals)
        print(f"  mip, side by side on one core: CPU {total:+.2%} ± {margin:.2%}")
    print(
        f"  Of mip's CPU, the collector has {share:.2%}; its peak is {result.collector_mib:.0f} MiB",
        flush=True,
    )


def main() -> None:
    kinds = {"service": service, "llama": llama_server, "vllm": vllm_server}
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--starts", type=int, default=4, help="of each server, since no two are quite as fast"
    )
    parser.add_argument("--seconds", type=float, default=10, help="of turns, for each start and load")
    parser.add_argument("--youth", type=float, default=30, help="seconds of load before anything is measured")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("servers", nargs="*", metavar="|".join(kinds))
    options = parser.parse_args()
    if set(options.servers) - set(kinds):
        parser.error(f"the servers are {', '.join(kinds)}")
    for name in options.servers or kinds:
        kind, results = kinds[name](), {1: Results(), SATURATED: Results()}
        for _ in range(options.starts):
            with tempfile.TemporaryDirectory() as folder:
                measure(kind, options, results, Path(folder))
        for clients, result in results.items():
            show(name, clients, result)


if __name__ == "__main__":
    main()
