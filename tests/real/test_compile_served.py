"""MIP_TORCH=compile on a served model."""

import gzip
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import LIBMIP, mip, need

SERVER = Path(__file__).parent / "programs/compile_server.py"
GUARD = "tensor 'batch' size mismatch at index 0. expected 4, actual 6"


def test_the_report_names_the_request_the_function_and_the_guard(tmp_path):
    need(importlib.util.find_spec("torch"), "PyTorch")
    settings = {"MIP_TORCH": "compile", "MIP_STAGES": "", "MIP_TRACE": "1", "LD_PRELOAD": str(LIBMIP)}
    subprocess.run([sys.executable, SERVER], env=os.environ | settings, cwd=tmp_path, check=True)
    (path,) = tmp_path.glob("mip-*.json")
    report = json.loads(path.read_text())

    first, again = report["compile"]["stalls"]
    assert (first["id"], first["kind"], first["call"]) == ("[0/0]", "compile", 1)
    assert (again["id"], again["kind"], again["function"], again["guard"]) == (
        "[0/1]",
        "recompile",
        "score",
        GUARD,
    )
    assert (again["request"], again["call"], again["stage"]) == ("request", 20, "request/model")
    (slow,) = [call for call in report["slowest"] if call["call"] == 20]
    assert slow["compiles"] == [again]
    assert 0 < again["seconds"] * 1e3 <= slow["ms"]
    assert [call["call"] for call in report["slowest"] if "compiles" in call] in ([1, 20], [20, 1])
    (advice,) = [line for line in report["suggestions"] if line.startswith("Call 20 of request waited")]
    assert "score" in advice and GUARD in advice
    assert "recompile [0/1] of score" in mip("report", path).stdout
    assert json.loads(mip("compile", path, "--json").stdout) == report["compile"]

    (trace,) = tmp_path.glob("*.trace.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    request = sorted(
        (event for event in events if event["name"] == "request"), key=lambda event: event["ts"]
    )[19]
    (span,) = [event for event in events if event["name"] == "recompile [0/1] score"]
    assert request["ts"] <= span["ts"] and span["ts"] + span["dur"] <= request["ts"] + request["dur"]
    assert {"name": "torch.compile"} in [
        event["args"] for event in events if event["ph"] == "M" and event.get("tid") == span["tid"]
    ]
