"""The reports of a real job of two ranks on gloo."""

import importlib.util
import os
import socket
import subprocess
import sys
from pathlib import Path

from harness import LIBMIP, mip, need
from reports import by_path, derived


def test_two_ranks_merge_and_the_slow_one_is_named(tmp_path):
    need(importlib.util.find_spec("torch"), "PyTorch")
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    variables = {
        "LD_PRELOAD": str(LIBMIP),
        "MIP_STAGES": "linear=at::_ops::linear::call,c10d::ProcessGroupGloo::allreduce",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    job = Path(__file__).parent / "programs/two_ranks.py"
    subprocess.run(
        [*torchrun, f"--master-port={free_port}", job], env=os.environ | variables, cwd=tmp_path, check=True
    )

    merged = derived(tmp_path)
    ranks = [process for process in merged["processes"] if process["rank"] is not None]
    assert {(process["rank"], process["host"]) for process in ranks} == {
        (n, socket.gethostname()) for n in (0, 1)
    }
    assert (
        by_path(merged)["linear"]["calls"]
        == by_path(merged)["c10d::ProcessGroupGloo::allreduce"]["calls"]
        == 60
    )
    assert (merged["straggler"]["rank"], merged["straggler"]["stage"]) == (1, "linear")
    assert "Straggler: rank 1 on" in mip("report", tmp_path).stdout
