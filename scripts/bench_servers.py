#!/usr/bin/env python3
"""What mip costs a server with no setting, its collector included, beside other profilers.

Usage: scripts/bench_servers.py [--starts N] [--rounds N] [--youth SECONDS] [--alone] [service] [llama] [vllm]
Run it with the tests' Python. docs/performance.md has the method.
"""

import argparse
import contextlib
import http.client
import importlib
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
harness, llama, recorder, vllm = map(importlib.import_module, ("harness", "llama", "recorder", "vllm_server"))

SERVICE = ROOT / "scripts/programs/small_service.py"
TURN_SECONDS, STEADY_SECONDS, SATURATED = 0.3, 20, 8
PROMPT = "The quick brown fox jumps over the lazy dog. " * 2
COMPLETION = {"model": "m", "prompt": PROMPT, "max_tokens": 16, "temperature": 0, "ignore_eos": True}


@dataclass
class Kind:
    command: Callable[[int, Path], list[str | Path]]  # from a port and a folder
    path: str
    body: dict[str, object]
    peers: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)
    connection: str = "keep-alive"


def service() -> Kind:
    layers = subprocess.check_output([sys.executable, SERVICE], text=True).strip()
    peers = "py-spy", "OpenTelemetry", "torch.profiler"
    return Kind(lambda port, _: [sys.executable, SERVICE, str(port), layers], "/predict/m", {}, peers)


def llama_server() -> Kind:
    model = harness.CACHE / "bench-8x512.gguf"
    if not model.exists():
        subprocess.run(
            [sys.executable, ROOT / "tests/real/programs/tiny_gguf.py", model, "8", "512"], check=True
        )
    flags = ["-m", model, "--threads", "1", "--parallel", "4", "--cache-ram", "0"]
    body = COMPLETION | {"stream": True, "cache_prompt": False}
    return Kind(
        lambda port, _: [llama.SERVER, *flags, "--port", str(port)],
        "/v1/completions",
        body,
        (),
        connection="close",
    )


def vllm_server() -> Kind:
    def command(port: int, folder: Path) -> list[str | Path]:
        profiler = json.dumps(
            {"profiler": "torch", "torch_profiler_dir": str(folder), "torch_profiler_with_stack": False}
        )
        flags = [f"--port={port}", f"--profiler-config={profiler}", *vllm.OPTIONS.split()]
        return [vllm.HOME / "env/bin/vllm", "serve", vllm.HOME / "model", *flags]

    peers = "py-spy", "torch.profiler"
    return Kind(
        command, "/v1/completions", COMPLETION | {"stream": True, "max_tokens": 4}, peers, vllm.SETTINGS
    )


def cpu_seconds(*pids: int) -> float:
    """Of whole processes, by the clocks that clock_getcpuclockid(3) gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def family_of(pid: int) -> list[int]:
    children = [
        int(word)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for word in path.read_text().split()
    ]
    return [pid, *(member for child in children for member in family_of(child))]


@dataclass
class Turn:
    cpu: float  # seconds a request
    throughput: float
    latencies: list[float]


@dataclass
class Server:
    kind: Kind
    port: int
    process: subprocess.Popen[bytes]
    served: int = 0

    def ask(self, path: str, times: int = 1) -> list[float]:
        seconds, body = [], json.dumps(self.kind.body)
        headers = {"Content-Type": "application/json", "Connection": self.kind.connection}
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        ) as connection:
            for _ in range(times):
                start = time.perf_counter()
                connection.request("POST", path, body, headers)
                response = connection.getresponse()
                text = response.read()
                seconds.append(time.perf_counter() - start)
                if response.status != 200:
                    raise ConnectionError(f"{path} answered {response.status}: {text!r}")
        return seconds

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            sys.exit("a server has exited")
        with contextlib.suppress(OSError):
            return bool(self.ask(self.kind.path))
        return False

    def load(self, clients: int, each: int, *helpers: int) -> Turn:
        pids = [*family_of(self.process.pid), *helpers]
        cpu, start = cpu_seconds(*pids), time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            asked = [pool.submit(self.ask, self.kind.path, each) for _ in range(clients)]
        count = clients * each
        self.served += count
        throughput = count / (time.perf_counter() - start)
        return Turn((cpu_seconds(*pids) - cpu) / count, throughput, [s for a in asked for s in a.result()])


@contextlib.contextmanager
def serving(kind: Kind, folder: Path, **variables: str) -> Iterator[Server]:
    folder.mkdir()
    port = llama.free_port()
    with (
        open(folder / "server.log", "w") as log,
        subprocess.Popen(
            kind.command(port, folder),
            env=os.environ | kind.variables | variables,
            cwd=folder,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            yield Server(kind, port, process)
        finally:
            process.terminate()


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
    collector_share: float = 0
    collector_mib: float = 0


def measure_collector(server: Server, clients: int, each: int, result: Results) -> None:
    """Its work follows the clock as well as the load, so there is no pause."""
    collector = recorder.collector_of(recorder.recording_of(server.process.pid))
    before, until, spent = cpu_seconds(collector), time.monotonic() + STEADY_SECONDS, 0.0
    while time.monotonic() < until:
        spent += server.load(clients, each).cpu * clients * each
    result.collector_share = (cpu_seconds(collector) - before) / spent
    result.collector_mib = recorder.memory_mib(collector)


def measure(
    kind: Kind, rounds: int, peer_rounds: int, youth: float, results: dict[int, Results], folder: Path
) -> None:
    with contextlib.ExitStack() as stack:
        servers = {
            "plain": stack.enter_context(serving(kind, folder / "plain")),
            "mip": stack.enter_context(serving(kind, folder / "mip", LD_PRELOAD=str(harness.LIBMIP))),
        }
        if peer_rounds and "OpenTelemetry" in kind.peers:
            path = str(harness.CACHE / "opentelemetry")
            servers["OpenTelemetry"] = stack.enter_context(
                serving(kind, folder / "otel", PYTHONPATH=path, WITH_OPENTELEMETRY="1")
            )
        for server in servers.values():
            recorder.wait_until(server.is_ready, 900)
        # mip looks more often at a program that is young, so that a short run has something to show.
        until = time.monotonic() + youth
        while time.monotonic() < until:
            for server in servers.values():
                server.ask(kind.path)
        plain, ours = servers["plain"], servers["mip"]
        ways: dict[str, Callable[[int, int], Turn]] = {name: server.load for name, server in servers.items()}
        ways["py-spy"] = lambda clients, each: under_py_spy(plain, clients, each)
        ways["torch.profiler"] = lambda clients, each: under_torch_profiler(plain, clients, each)

        for clients, result in results.items():
            rate = [server.load(clients, 2).throughput for server in [*servers.values()] * 2][-1]
            each = max(round(rate * TURN_SECONDS / clients), 1)
            # The peers come last, since they leave their marks on the plain server.
            for way, count in {"mip": rounds, **dict.fromkeys(kind.peers, peer_rounds)}.items():
                orders = [random.sample(["plain", way], 2) for _ in range(count)]
                pairs = [{name: ways[name](clients, each) for name in order} for order in orders]
                if pairs:
                    result.turns[way].append([(pair["plain"], pair[way]) for pair in pairs])
            if not result.collector_share:
                measure_collector(ours, clients, each, result)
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


def show(name: str, clients: int, result: Results) -> None:
    plain = [turn for pairs in result.turns["mip"] for turn, _ in pairs]
    cpu, rate = statistics.median(t.cpu for t in plain), statistics.median(t.throughput for t in plain)
    share = result.collector_share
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
    parser.add_argument("--rounds", type=int, default=30, help="pairs of turns, for each start and load")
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
                peer_rounds = 0 if options.alone else max(options.rounds // 6, 2)
                measure(kind, options.rounds, peer_rounds, options.youth, results, Path(folder))
        for clients, result in results.items():
            show(name, clients, result)


if __name__ == "__main__":
    main()
