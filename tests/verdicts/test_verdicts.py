"""Part of the tables, and what holds for every report. On a busy machine any program waits for a core."""

import dataclasses
import os
import runpy
import signal
import subprocess
import sys

import pytest
from harness import BUILD, ROOT
from pythons import SUPPORTED, each, python, run_script
from recorder import build, collector_of, ended_reports, environment, record, recording_of

scoring = runpy.run_path(ROOT / "scripts/score_verdicts.py")
TABLES = scoring["KNOWN"], ROOT / "tests/verdicts/further.toml"
KNOWN = {program.name: program for table in TABLES for program in scoring["load"](table)}
PROGRAMS = ROOT / "tests/verdicts/programs"
# Those whose place stays the same however long they wait for a core.
QUICK = ["layers", "loop that never returns", "engine computes", "engine in a child", "await of a thread"]
SLOW = [
    "mutual recursion",
    "uneven OpenMP towers",
    "idle pool",
    "idle pool in its loops",
    "query under a lock",
    "lock inside a stage",
    "engine queries",
    "polling for a reply",
    "a named spin for rare work",
    "a model that wakes a listener",
    "service without stages",
    "sleep outside the stages",
    "work outside the stages",
    "three rivals for a core",
    "one slow query",
    "a late, short wait for a core",
    "a plain thread holds the GIL",
    "a stage holds the GIL",
    "one collection",
    "idle Python workers",
    "executor",
    "engine in a process",
    "slow query in a wrapper",
    "await",
    "asyncio semaphore",
    "chain of three threads",
    "sleep on the event loop",
    "download under a write lock",
    "a batcher's model",
    "a batcher awaits its thread",
    "a window before a thread",
    "a reader task",
]


def native(*arguments):
    return [build(PROGRAMS / "native.c", "-fopenmp"), *arguments]


def check_sums(report):
    for stage in report["stages"]:
        children = [child for child in report["stages"] if child["parent"] == stage["path"]]
        inside = stage["total_ms"] + stage["unfinished_ms"]
        assert sum(child["total_ms"] + child["unfinished_ms"] for child in children) <= inside + 1e-3
        if not stage["suspended_ms"]:
            assert sum(stage["causes"].values()) == pytest.approx(stage["self_ms"], abs=1e-3), stage["path"]
        elif not children:
            assert sum(stage["causes"].values()) == pytest.approx(inside, rel=0.01), stage["path"]


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
@pytest.mark.requires("seccomp filters", "access to other processes")
def test_the_place_and_the_cause_are_right_without_perf_events(name):
    program = KNOWN[name]
    report = scoring["run"](program, BUILD, refuses_perf=True)
    check_sums(report)
    if program.cause in ("computing", "gc", "gil"):
        program = dataclasses.replace(program, cause=[program.cause, "core"])
    assert scoring["is_right"](program, report), report["verdict"]


@pytest.mark.slow
def test_computing_and_the_wait_for_a_core_are_what_the_kernel_tells_the_program(tmp_path):
    recording = record(tmp_path, native("kernel"), "s_*")
    used, queued = map(float, recording.stdout.split())
    causes = recording.report.stage("s_model")["causes"]
    assert causes["computing"] + causes.get("faults", 0) == pytest.approx(used, rel=0.05)
    assert causes["core"] + causes.get("throttled", 0) == pytest.approx(queued, rel=0.05)


@pytest.mark.slow
@pytest.mark.requires("a cgroup of its own")
def test_a_quota_is_told_from_a_wait_for_a_core():
    program = dataclasses.replace(KNOWN["quota"], command="programs/native.c layers 2 100", quota=0.04)
    report = scoring["run"](program, BUILD, refuses_perf=False)
    assert (report["verdict"]["cause"], report["quota_cores"]) == ("throttled", 0.04)
    assert "The quota is 0.04 of a core" in report["suggestions"][0]


@pytest.mark.parametrize(("scenario", "least", "most"), [("layers 1", 0.9, 1), ("outside 0 20", 0, 0.15)])
def test_coverage_is_the_share_of_cpu_time_in_stages(tmp_path, scenario, least, most):
    report = record(tmp_path, native(*scenario.split()), "s_*").report
    assert least < report["coverage"] <= most


@pytest.mark.slow
def test_a_long_wait_for_work_is_no_slow_call(tmp_path):
    report = record(tmp_path, native("rare_work"), "spin.next=s_spin,s_model,s_parse").report
    assert report.stage("spin.next")["idle_ms"] > report.stage("spin.next")["total_ms"] / 2
    assert [sentence for sentence in report["suggestions"] if "spin.next" in sentence] == []


def test_a_sleep_counts_though_its_thread_dies_as_it_ends(tmp_path):
    """The other calls of that stage compute."""
    subprocess.run(native("last_sleep"), env=environment(tmp_path, "s_*"))
    (report,) = ended_reports(tmp_path)
    assert report.stage("s_cached")["causes"]["io"] > 700


def test_page_faults_stay_with_the_brief_stage_that_has_them(tmp_path):
    """Its neighbour has about eight times its CPU time."""
    report = record(tmp_path, native("brief_faults"), "s_*").report
    brief, neighbour = (
        report.stage(path)["causes"].get("faults", 0) for path in ("s_touch_little", "s_model")
    )
    assert brief > neighbour


def test_the_wait_for_the_collector_at_exit_is_no_cause_of_an_open_stage(tmp_path):
    causes = record(tmp_path, native("last_nap"), "s_*").report.stage("s_last_nap")["causes"]
    assert max(causes, key=causes.get) == "io" and "peer" not in causes


def test_threads_that_were_never_read_have_no_cause_but_the_waiter_is_not_blamed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(native("on_cue"), env=environment(tmp_path, "s_*"), bufsize=0, **pipes) as program:
        program.stdout.readline()
        collector = collector_of(recording_of(program.pid))
        os.kill(collector, signal.SIGSTOP)
        try:
            program.stdin.write(b"\n")
            program.stdout.readline()
        finally:
            os.kill(collector, signal.SIGCONT)
    (report,) = ended_reports(tmp_path)
    assert (report["verdict"]["where"], report["verdict"]["cause"]) == ("s_model", "unknown")
    assert report.stage("s_submit")["self_ms"] > report.stage("s_model")["self_ms"]
    assert any("is unknown: " in note for note in report["notes"])


def test_garbage_collection_is_counted_where_it_happens(tmp_path):
    report = record(tmp_path, [sys.executable, PROGRAMS / "python.py", "collects", "5"], "py:s_*").report
    collecting = report.stage("s_handle/s_allocate")["causes"]
    assert collecting["gc"] > 10 * collecting.get("computing", 0)
    assert "gc" not in report.stage("s_handle/s_model")["causes"]


def test_an_open_coroutine_has_its_true_age(tmp_path):
    record(tmp_path, [sys.executable, PROGRAMS / "python.py", "stays_open"], "py:s_*", status=-9)
    (report,) = ended_reports(tmp_path)
    stage = report.stage("s_fetch")
    assert stage["unfinished"] == 8
    assert 8 * 290 < stage["unfinished_ms"] < 8 * report["process"]["wall_ms"]


BATCHER = """
    import asyncio

    async def s_window():
        await asyncio.sleep(0.03)

    async def s_submit(answer):
        return await answer

    async def s_predict(answer):
        return await s_submit(answer)

    async def main():
        for number in range(15):
            answers = [asyncio.get_running_loop().create_future() for _ in range(3)]
            clients = asyncio.gather(*map(s_predict, answers))
            await s_window()
            for answer in answers:
                answer.set_result(number)
            print(await clients)
        for arguments in [(), (1,)]:
            try:
                answer.set_result(*arguments)
            except (TypeError, asyncio.InvalidStateError) as error:
                print(repr(error), asyncio.Future.set_result, answer.set_result.__doc__)

    asyncio.run(main())
"""


@pytest.mark.parametrize("version", each(SUPPORTED))
def test_the_await_of_a_future_goes_to_the_task_that_resolves_it(tmp_path, version):
    report = run_script(tmp_path, python(version), BATCHER, "py:s_*").report
    waiter = report.stage("s_predict/s_submit")
    assert (report["verdict"]["where"], report["verdict"]["cause"]) == ("s_window", "io")
    assert waiter["waits_for"] == "s_window" and "io" not in waiter["causes"]
