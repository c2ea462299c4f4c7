"""`mip diff` on reports."""

import json
import random

import pytest
from harness import mip
from reports import report, save, stage


def run(path, seed, slow=1.0, calls=200, stalls=0.0, **fields):
    """Each call jitters and the whole run drifts; `stalls` of the calls of `forward` are 5 times slower."""
    draw = random.Random(seed)
    drift = draw.uniform(0.985, 1.015)

    def durations(ms):
        return [ms * drift * draw.lognormvariate(0, 0.05) for _ in range(calls)]

    forward = [ms * (5 if draw.random() < stalls else 1) for ms in durations(8 * slow)]
    sample = durations(1)
    request = [a + b + 0.1 for a, b in zip(forward, sample, strict=True)]
    return save(
        path, report(stage("request", request, stage("forward", forward), stage("sample", sample)), **fields)
    )


def statuses(before, after, table="stages"):
    return {
        row["name"]: row["status"] for row in json.loads(mip("diff", before, after, "--json").stdout)[table]
    }


@pytest.mark.parametrize("calls", [20, 200])
def test_a_regression_of_15_percent_fails_a_gate_of_10(tmp_path, calls):
    before, after = run(tmp_path / "a.json", 1, calls=calls), run(tmp_path / "b.json", 1, 1.15, calls)
    done = mip("diff", before, after, "--fail-over", "10%", status=1)
    assert done.stdout.startswith("Slower: stage request/forward went from")
    assert "over the limit of 10%: stage request/forward" in done.stderr
    assert statuses(before, after) == {
        "request": "slower",
        "request/forward": "slower",
        "request/sample": "noise",
    }
    first = json.loads(mip("diff", before, after, "--json", "--sort", "change_pct").stdout)["stages"][0]
    assert first["change_pct"] == pytest.approx(15, abs=0.5)
    mip("diff", before, after, "--fail-over", "20")
    assert mip("diff", after, before, "--fail-over", "10%").stdout.startswith("Faster: stage request/forward")


@pytest.mark.parametrize("calls", [1, 3, 10, 200])
def test_runs_of_one_program_are_quiet(tmp_path, calls):
    for pair in range(20):
        before = run(tmp_path / "a.json", 2 * pair, calls=calls, stalls=0.02 * (calls > 3))
        after = run(tmp_path / "b.json", 2 * pair + 1, calls=calls, stalls=0.02 * (calls > 3))
        assert set(statuses(before, after).values()) == {"noise"}


def test_a_few_much_slower_calls_are_a_slower_tail(tmp_path):
    before, after = (
        run(tmp_path / "a.json", 1, calls=500),
        run(tmp_path / "b.json", 2, calls=500, stalls=0.15),
    )
    assert statuses(before, after)["request/forward"] == "slower tail"
    mip("diff", before, after, "--fail-over", "10%", status=1)


def test_more_calls_are_not_slower_calls(tmp_path):
    before, after = run(tmp_path / "a.json", 1), run(tmp_path / "b.json", 2, calls=900)
    assert set(statuses(before, after).values()) == {"noise"}


def test_added_removed_and_minor_stages_are_told_apart(tmp_path):
    same = stage("same", [100] * 10)
    before = save(tmp_path / "a.json", report(same, stage("old", [1]), stage("tiny", [0.01] * 50)))
    after = save(tmp_path / "b.json", report(same, stage("new", [1]), stage("tiny", [0.02] * 50)))
    assert statuses(before, after) == {"new": "added", "old": "removed", "tiny": "minor", "same": "noise"}


def test_several_runs_a_side_measure_the_noise(tmp_path):
    for side, speeds in {"a": [1, 1, 1.3], "b": [1.1, 1.1, 1.4]}.items():
        (tmp_path / side).mkdir()
        for number, slow in enumerate(speeds):
            run(tmp_path / side / f"mip-{number}.json", 1, slow)
    assert statuses(tmp_path / "a/mip-0.json", tmp_path / "b/mip-0.json")["request/forward"] == "slower"
    assert statuses(tmp_path / "a", tmp_path / "b")["request/forward"] == "noise"


@pytest.mark.parametrize(
    ("section", "table", "calls"), [("cuda", "kernels", "launches"), ("model", "modules", "calls")]
)
def test_kernels_and_modules_are_compared_per_call(tmp_path, section, table, calls):
    def side(name, rows):
        listed = [{"name": key, calls: count, "total_ms": ms} for key, (count, ms) in rows.items()]
        return run(tmp_path / name, 1, **{section: {table: listed}})

    before = side("a.json", {"gemm": (100, 500), "relu": (100, 100), "old": (1, 1), "fill": (1, None)})
    after = side("b.json", {"gemm": (100, 575), "relu": (300, 303), "new": (1, 1), "fill": (1, None)})
    expected = {"gemm": "slower", "relu": "noise", "old": "removed", "new": "added", "fill": "untimed"}
    assert statuses(before, after, table) == expected
    assert (
        "gemm went from 5.00 ms to 5.75 ms" in mip("diff", before, after, "--fail-over=10%", status=1).stderr
    )


def test_a_gate_with_nothing_to_judge_fails(tmp_path):
    before, after = run(tmp_path / "a.json", 1), save(tmp_path / "b.json", report())
    assert "nothing to judge" in mip("diff", before, after, "--fail-over", "10%", status=1).stderr


def test_bad_usage_is_named(tmp_path):
    path = run(tmp_path / "a.json", 1)
    assert "takes two" in mip("diff", path, status=2).stderr
    assert "percentage" in mip("diff", path, path, "--fail-over", "ten", status=2).stderr


def test_an_input_is_never_written_over(tmp_path):
    before, after = run(tmp_path / "a.json", 1), run(tmp_path / "b.json", 2)
    content = after.read_text()
    assert "is being read" in mip("diff", before, after, "-o", after, status=2).stderr
    assert "is being read" in mip("report", before, after, "-o", after, status=2).stderr
    assert after.read_text() == content


def trace(path, duration_us):
    event = {
        "ph": "X",
        "cat": "cpu_op",
        "name": "aten::mm",
        "pid": 1,
        "tid": 1,
        "ts": 1000,
        "dur": duration_us,
    }
    return save(path, {"traceEvents": [event]})


def test_two_traces_are_compared_and_gated(tmp_path):
    before, after = trace(tmp_path / "a.json", 1000), trace(tmp_path / "b.json", 1150)
    assert "aten::mm" in mip("diff", before, after, "--fail-over", "20%").stdout
    assert (
        "elapsed time changed by +15.0%" in mip("diff", before, after, "--fail-over", "10%", status=1).stderr
    )


def test_a_trace_and_a_report_do_not_compare(tmp_path):
    paths = run(tmp_path / "a.json", 1), trace(tmp_path / "b.json", 1000)
    assert "b.json is a trace and" in mip("diff", *paths, status=1).stderr
    assert "for traces" in mip("diff", paths[0], paths[0], "--step", "1", status=2).stderr


@pytest.mark.parametrize(("slow", "status"), [(1.11, "noise"), (1.15, "slower")])
def test_a_small_shift_of_everything_is_put_down_to_the_machine(tmp_path, slow, status):
    before, after = (
        save(tmp_path / f"{speed}.json", report(stage("a", [speed] * 50), stage("b", [3 * speed] * 50)))
        for speed in (1, slow)
    )
    assert statuses(before, after) == {"a": status, "b": status}


@pytest.mark.parametrize(
    ("large", "small", "status"),
    [(104, 3, "noise"), (100, 3, "slower"), (104, 8, "slower")],
    ids=["beside a slower machine", "alone", "worth more than the machine's part"],
)
def test_a_busy_machine_may_slow_a_small_stage_far_more_than_the_rest(tmp_path, large, small, status):
    before, after = (
        save(tmp_path / f"{name}.json", report(stage("large", [a] * 50), stage("small", [b] * 50)))
        for name, a, b in [("before", 100, 1.5), ("after", large, small)]
    )
    assert statuses(before, after) == {"large": "noise", "small": status}
