"""The servers that the benchmarks start and load."""

import contextlib
import http.client
import importlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
harness, llama, recorder, vllm = map(importlib.import_module, ("harness", "llama", "recorder", "vllm_server"))

SERVICE = ROOT / "scripts/programs/small_service.py"
PROMPT = "The quick brown fox jumps over the lazy dog. " * 2
COMPLETION = {"model": "m", "prompt": PROMPT, "max_tokens": 16, "temperature": 0, "ignore_eos": True}


@dataclass
class Kind:
    command: Callable[[int, Path], list[str | Path]]  # from a port and a folder
    path: str
    body: dict[str, object]
    peers: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)
    connection: str = "close"
    spins: bool = False  # on a second core, and for a while after a request


def service() -> Kind:
    layers = subprocess.check_output([sys.executable, SERVICE], text=True).strip()
    peers = "py-spy", "OpenTelemetry", "torch.profiler"
    return Kind(
        lambda port, _: [sys.executable, SERVICE, str(port), layers],
        "/predict/m",
        {},
        peers,
        connection="keep-alive",
    )


def llama_server() -> Kind:
    model = harness.CACHE / "bench-8x512.gguf"
    if not model.exists():
        subprocess.run(
            [sys.executable, ROOT / "tests/real/programs/tiny_gguf.py", model, "8", "512"], check=True
        )
    flags = ["-m", model, "--threads", "1", "--parallel", "4", "--cache-ram", "0"]
    body = COMPLETION | {"stream": True, "cache_prompt": False}
    return Kind(lambda port, _: [llama.SERVER, *flags, "--port", str(port)], "/v1/completions", body, ())


def vllm_server() -> Kind:
    def command(port: int, folder: Path) -> list[str | Path]:
        profiler = json.dumps(
            {"profiler": "torch", "torch_profiler_dir": str(folder), "torch_profiler_with_stack": False}
        )
        flags = [f"--port={port}", f"--profiler-config={profiler}", *vllm.OPTIONS.split()]
        return [vllm.HOME / "env/bin/vllm", "serve", vllm.HOME / "model", *flags]

    peers = "py-spy", "torch.profiler"
    return Kind(
        command,
        "/v1/completions",
        COMPLETION | {"stream": True, "max_tokens": 4},
        peers,
        vllm.SETTINGS,
        spins=True,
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
    connections: dict[int, http.client.HTTPConnection] = field(default_factory=dict)  # by client

    def ask(self, path: str, times: int = 1, client: int = 0) -> list[float]:
        seconds, body = [], json.dumps(self.kind.body)
        headers = {"Content-Type": "application/json", "Connection": self.kind.connection}
        connection = self.connections.pop(client, None) or http.client.HTTPConnection(
            "127.0.0.1", self.port, timeout=600
        )
        for _ in range(times):
            start = time.perf_counter()
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            text = response.read()
            seconds.append(time.perf_counter() - start)
            if response.status != 200:
                raise ConnectionError(f"{path} answered {response.status}: {text!r}")
            if self.kind.connection == "close":
                connection.close()
        self.connections[client] = connection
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
            asked = [pool.submit(self.ask, self.kind.path, each, client) for client in range(clients)]
        count = clients * each
        self.served += count
        throughput = count / (time.perf_counter() - start)
        return Turn((cpu_seconds(*pids) - cpu) / count, throughput, [s for a in asked for s in a.result()])

    def send(self, number: int) -> None:
        for pid in family_of(self.process.pid):
            os.kill(pid, number)

    def load_for_a_turn(self, clients: int, each: int) -> Turn:
        """One that spins is stopped afterwards, or it would slow whichever comes next."""
        if not self.kind.spins:
            return self.load(clients, each)
        self.send(signal.SIGCONT)
        turn = self.load(clients, each)
        self.send(signal.SIGSTOP)
        return turn

    def run_on(self, cores: set[int]) -> None:
        for thread in os.listdir(f"/proc/{self.process.pid}/task"):
            os.sched_setaffinity(int(thread), cores)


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
        server = Server(kind, port, process)
        try:
            yield server
        finally:
            with contextlib.suppress(OSError):  # it has exited
                server.send(signal.SIGCONT)
            process.terminate()
