"""`mip report` on many files."""

import random

import pytest
from harness import mip
from reports import by_path, derived, report, save, stage


def rank(folder, number, *stages, **fields):
    process = {"rank": number, "pid": 100 + number, "host": f"node{number}"}
    return save(folder / f"mip-{number}.json", report(*stages, process=process, **fields))


def test_merged_reports_equal_one_recording_of_all_the_calls(tmp_path):
    draw = random.Random(1)
    runs = [[draw.lognormvariate(number, 1) for _ in range(300)] for number in range(3)]
    paths = [rank(tmp_path, number, stage("a", run)) for number, run in enumerate(runs)]
    whole = derived(save(tmp_path / ".whole", report(stage("a", sum(runs, [])))))["stages"][0]
    merged = derived(*paths)["stages"][0]
    for key in (
        "histogram",
        "calls",
        "total_ms",
        "self_ms",
        "mean_ms",
        "median_ms",
        "p99_ms",
        "min_ms",
        "max_ms",
    ):
        assert merged[key] == whole[key]
    assert derived(paths[0], save(tmp_path / "two.json", derived(*paths[1:]))) == derived(*paths)
    assert derived(tmp_path) == derived(*paths)


def test_stages_hooks_and_kernels_of_any_process_are_kept(tmp_path):
    def cuda(launches, coverage, *kernels):
        rows = [{"name": name, "launches": 2, "total_ms": 1.5} for name in kernels]
        return {"launches": launches, "coverage": coverage, "timing": "events", "kernels": rows}

    hook = {"pattern": "a", "symbol": "a", "status": "hooked", "calls": 1}
    rank(tmp_path, 0, stage("a", [5], stage("x", [1])), stage("b", [1]), hooks=[hook], cuda=None, odd=1)
    rank(tmp_path, 1, stage("a", [5], stage("y", [1])), hooks=[hook], cuda=cuda(10, 1, "gemm"), odd=2)
    rank(tmp_path, 2, hooks=[{"pattern": "a", "status": "unmatched"}], cuda=cuda(30, 0.2, "relu", "gemm"))
    merged = derived(tmp_path)
    assert list(by_path(merged)) == ["a", "a/x", "a/y", "b"]
    assert [(row["status"], row["calls"]) for row in merged["hooks"]] == [("hooked", 2), ("unmatched", 0)]
    assert merged["cuda"] == cuda(40, 0.4) | {
        "kernels": [
            {"name": "gemm", "launches": 4, "total_ms": 3},
            {"name": "relu", "launches": 2, "total_ms": 1.5},
        ]
    }
    assert merged["odd"] is None
    assert "unmatched" not in mip("report", tmp_path).stdout


def test_compile_phases_get_their_shares_of_the_merged_time(tmp_path):
    for number, (tracing, backend) in enumerate([(3, 1), (3, 3)]):
        rows = [("tracing", tracing), ("backend", backend)]
        phases = [{"phase": name, "seconds": s, "share": 100 * s / (tracing + backend)} for name, s in rows]
        rank(tmp_path, number, compile={"phases": phases})
    assert [(row["seconds"], row["share"]) for row in derived(tmp_path)["compile"]["phases"]] == [
        (6, 60),
        (4, 40),
    ]


def test_the_slowest_calls_of_all_are_kept_with_their_process(tmp_path):
    for number in range(4):
        calls = [{"stage": "a", "ms": 10 * i + number, "usual_ms": 1} for i in range(5, 0, -1)]
        rank(tmp_path, number, stage("a", [1]), slowest=calls)
    slowest = derived(tmp_path)["slowest"]
    assert [(call["ms"], call["process"]) for call in slowest[:5]] == [
        (53, 3),
        (52, 2),
        (51, 1),
        (50, 0),
        (43, 3),
    ]
    assert len(slowest) == 10


def test_merged_times_are_on_the_clock_of_the_run(tmp_path):
    paths = []
    for pid, role, start_ms, wall_ms in (1, "api", 20, 500), (2, "engine", 300, 400), (3, None, 100, 10):
        process = {"pid": pid, "run": "r", "role": role, "start_ms": start_ms, "wall_ms": wall_ms}
        content = report(
            stage("a", [pid]), process=process, slowest=[{"stage": "a", "ms": pid, "start_ms": 5}]
        )
        paths.append(save(tmp_path / f"{pid}.json", content))
    assert derived(paths[1])["slowest"][0]["start_ms"] == 5
    merged = derived(*paths)
    assert [call["start_ms"] for call in merged["slowest"]] == [105, 305, 25]
    assert [(p["role"], p["start_ms"]) for p in merged["processes"]] == [
        ("api", 20),
        ("engine", 300),
        (None, 100),
    ]
    assert [merged["process"][key] for key in ("run", "role", "start_ms", "wall_ms")] == ["r", None, 0, 700]
    assert derived(paths[0], save(tmp_path / "two.json", derived(*paths[1:]))) == merged


def test_a_file_named_twice_counts_once(tmp_path):
    path = rank(tmp_path, 0, stage("a", [1]))
    assert derived(path, path, tmp_path)["stage_calls"] == 1


def step(work, collective, sleeps):
    """Ten steps of 20 ms, in which a rank works and then waits for the others."""
    forward = stage("forward", [work] * 10, waiting_ms=10 * work if sleeps else 0)
    if collective:
        return stage("step", [20] * 10, forward, stage("c10d::allreduce", [20 - work] * 10))
    return stage("step", [20] * 10, forward, waiting_ms=10 * (20 - work))


@pytest.mark.parametrize("sleeps", [False, True], ids=["computing", "sleeping"])
@pytest.mark.parametrize("collective", [False, True], ids=["hidden wait", "timed wait"])
@pytest.mark.parametrize("ranks", [2, 5])
def test_the_straggler_is_the_rank_that_the_others_wait_for(tmp_path, ranks, collective, sleeps):
    for number in range(ranks):
        rank(tmp_path, number, step(19 if number == 1 else 10, collective, sleeps))
    straggler = derived(tmp_path)["straggler"]
    assert (straggler["rank"], straggler["stage"]) == (1, "step/forward")
    lines = [" ".join(line.split()) for line in mip("report", tmp_path).stdout.splitlines()]
    assert "Straggler: rank 1 on node1, in forward." in lines
    assert any(line.startswith("step/forward") and "19.0 ms +90.0% rank 1 on node1" in line for line in lines)


def test_even_ranks_have_no_straggler(tmp_path):
    for number in range(4):
        rank(tmp_path, number, step(10 + number / 4, collective=True, sleeps=False))
    assert derived(tmp_path)["straggler"] is None


def test_an_engine_is_no_straggler_beside_its_worker(tmp_path):
    rank(tmp_path, 0, stage("receive", [300] * 8), stage("step", [60] * 400))
    rank(tmp_path, 1, stage("receive", [4] * 700), stage("execute_model", [60] * 400))
    assert derived(tmp_path)["straggler"] is None


def test_the_first_bad_file_of_many_is_named(tmp_path):
    for number in range(20):
        rank(tmp_path, number, stage("a", [1]))
    for number in (6, 7):
        (tmp_path / f"mip-{number}.json").write_text("{")
    done = mip("report", tmp_path, status=1)
    assert "mip-6.json is cut off" in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("calls", [(0, 100), (100, 0), (0, 0)])
def test_a_hook_is_never_called_only_if_no_process_called_it(tmp_path, calls):
    for number, count in enumerate(calls):
        reason = None if count else "never called"
        rank(tmp_path, number, hooks=[{"pattern": "a", "status": "hooked", "calls": count, "reason": reason}])
    (hook,) = derived(tmp_path)["hooks"]
    assert (hook["calls"], hook["reason"]) == ((100, None) if any(calls) else (0, "never called"))
