#!/usr/bin/env python3
"""The collector's CPU time and memory, with no setting: beside an idle server, and as a server grows tenfold.

Usage: scripts/bench_collector.py [idle] [growth]
Run it with the tests' Python. docs/performance.md has the method.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from servers import ROOT, cpu_seconds, harness, recorder

WARM_SECONDS, SECONDS = 20, 20
# Processes, threads in each, and requests a second.
SHAPES = {
    "idle": [(1, 2, 0), (1, 200, 0)],
    "growth": [(1, 20, 200), (1, 200, 200), (1, 20, 2000), (4, 5, 200), (40, 5, 200)],
}


def measure(processes: int, threads: int, rate: int, folder: Path) -> None:
    command = [recorder.build(ROOT / "scripts/programs/crowd.c"), str(processes), str(threads), str(rate)]
    variables = {"LD_PRELOAD": str(harness.LIBMIP)}
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as program:
        time.sleep(WARM_SECONDS)
        collector = recorder.collector_of(recorder.recording_of(program.pid))
        before = cpu_seconds(collector)
        time.sleep(SECONDS)
        share, peak = (cpu_seconds(collector) - before) / SECONDS, recorder.memory_mib(collector)
    seen = sum(report["requests"]["routes"][0]["count"] for report in recorder.ended_reports(folder))
    if seen < max(processes * threads, rate * (WARM_SECONDS + SECONDS) / 2):
        sys.exit(f"mip was not really recording: its reports have {seen} requests")
    print(f"{processes:9}{threads:9}{rate:9}{share:11.3%}{peak:7.0f}", flush=True)


def main() -> None:
    if set(sys.argv[1:]) - set(SHAPES):
        sys.exit(__doc__)
    print("Processes  Threads     Rate  Of a core    MiB")
    for name in sys.argv[1:] or SHAPES:
        for shape in SHAPES[name]:
            with tempfile.TemporaryDirectory() as folder:
                measure(*shape, Path(folder))


if __name__ == "__main__":
    main()
