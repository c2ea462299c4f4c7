#!/usr/bin/env python3
"""Times merging 1,000 reports, rewriting a very large one, and a page of 100,000 rows in Chromium.

Usage: scripts/bench_reports.py [REPORT]   The merge uses copies of REPORT, or of a made-up one.
Run it with the tests' Python, which has Playwright.
"""

import importlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
reports = importlib.import_module("reports")
MIP = importlib.import_module("harness").MIP


def measure(what: str, *command: object) -> None:
    """Prints the best of three runs. GNU time gives the peak, which a fork of this process would inflate."""
    runs = []
    for _ in range(3):
        done = subprocess.run(
            ["time", "-f", "%e %U %S %M", *map(str, command)], capture_output=True, text=True, check=True
        )
        runs.append([float(word) for word in done.stderr.split()[-4:]])
    wall, user, system, peak = min(runs)
    print(f"{what}: {wall:.2f} s, {user + system:.2f} s of CPU, {peak / 1024:.0f} MiB")


def hooks(count: int) -> list[dict[str, object]]:
    row = {"pattern": "op_*", "module": "libmodel.so", "status": "hooked", "method": "patch", "calls": 1}
    return [row | {"symbol": f"op_{i}"} for i in range(count)]


def saved_by_mip(path: Path, content: Any) -> Path:
    subprocess.run([MIP, "report", reports.save(path.with_suffix(".draft"), content), "-o", path], check=True)
    return path


def merge(folder: Path) -> None:
    if len(sys.argv) > 1:
        source = Path(sys.argv[1])
    else:
        ops = [
            reports.stage(f"op_{i}", [random.lognormvariate(0, 0.5) for _ in range(5000)]) for i in range(40)
        ]
        content = reports.report(reports.stage("step", [300] * 1000, *ops), hooks=hooks(200))
        source = saved_by_mip(folder / "rank.json", content)
    for rank in range(1000):
        shutil.copy(source, folder / f"mip-{rank}.json")
    measure(f"Merge 1,000 reports of {source.stat().st_size // 1000} kB", MIP, "report", folder)
    load = "import glob, json, sys\nfor f in glob.glob(sys.argv[1] + '/mip-*'): json.load(open(f))"
    measure("  Python's json.load on the same files", sys.executable, "-c", load, folder)


def large_report(path: Path, layers: int, hook_count: int) -> Path:
    def layer(number: int) -> Any:
        ops = (reports.stage(f"op_{number}_{i}", [random.random(), random.random()]) for i in range(999))
        return reports.stage(f"layer_{number}", [2000], *ops)

    return saved_by_mip(path, reports.report(*map(layer, range(layers)), hooks=hooks(hook_count)))


def rewrite(folder: Path) -> None:
    path = large_report(folder / "large.json", 50, 300_000)
    measure("Load and save 50,000 stages and 300,000 hooks", MIP, "report", path, "-o", folder / "again.json")


def page(folder: Path) -> None:
    html = folder / "page.html"
    measure(
        "Write a page of 100,000 stages",
        MIP,
        "report",
        large_report(folder / "tree.json", 100, 0),
        "-o",
        html,
    )
    with importlib.import_module("playwright.sync_api").sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions: dict[str, Callable[[], object]] = {
            "open": lambda: tab.goto(html.as_uri()),
            "sort": lambda: tab.click("#table-stages th >> text=Self"),
            "search": lambda: tab.fill("#table-stages input", "op_7"),
            "search on": lambda: tab.fill("#table-stages input", "op_77"),
            "zoom": lambda: tab.click(".frame"),
        }
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            print(f"  {name}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    random.seed(1)
    with tempfile.TemporaryDirectory() as scratch:
        for part in (merge, rewrite, page):
            part(Path(scratch))
