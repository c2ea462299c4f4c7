"""`mip ctl add` and `remove` on native programs. MIPTEST_CYCLES=1000 makes the long run."""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import MIP, mip
from recorder import build, collector_of, confined, recording_of, reports_in, wait_until
from served import serving

CYCLES = int(os.environ.get("MIPTEST_CYCLES", "4"))
THREADS = 8


@contextlib.contextmanager
def steered(folder, stages="window", **options):
    """The program must end well: it checks its own results and system calls."""
    with serving(folder, stages, program="steered.c", **options) as server:
        try:
            yield server
            stderr = server.stop()
            assert server.process.returncode == 0, stderr
        finally:
            server.process.kill()


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def start_order(server, *words):
    return subprocess.Popen(
        [MIP, "ctl", str(server.pid), *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def test_exactly_the_calls_between_an_add_and_its_remove_count(tmp_path):
    with steered(tmp_path) as server:
        server.tell("spin")
        for _ in range(CYCLES):
            assert server.ctl("add", "hot").stdout == f"added hot in steered\nin {server.pid} steered\n"
            server.tell("round 50")
            assert server.ctl("remove", "hot").stdout.startswith("removed hot in steered\n")
            server.tell("round 7")
    (report,) = reports_in(tmp_path)
    assert report["dropped_calls"] == 0
    assert (report.calls["window"], report.calls["window/hot"]) == (
        CYCLES * THREADS * 2,
        CYCLES * THREADS * 50,
    )
    assert report.hook("hot")["calls"] >= report.total("hot") > report.calls["window/hot"]


def test_new_patches_spare_threads_in_their_bytes_and_in_system_calls(tmp_path):
    with steered(tmp_path) as server:
        server.tell("waits")
        server.tell("spin")
        for i in range(CYCLES):
            server.tell(f"aim {i}")
            assert server.ctl("add", f"tiny{i}").stdout.startswith(f"added tiny{i} ")
            server.ctl("remove", f"tiny{i}")
    (report,) = reports_in(tmp_path)
    assert report.calls_made > CYCLES


def test_a_program_that_forks_starts_threads_and_takes_signals_loses_none(tmp_path):
    with steered(tmp_path) as server:
        server.tell("signals")
        server.tell("churn")
        for i in range(CYCLES):
            server.tell(f"aim {i}")
            assert f"added tiny{i} " in server.ctl("add", f"tiny{i}").stdout
            server.ctl("remove", f"tiny{i}")
        server.tell("tally")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_collector_that_is_struck_in_the_middle_of_an_add_harms_nothing(tmp_path, blow):
    for _ in range(max(2, CYCLES // 20)):
        with steered(tmp_path, TMPDIR=tmp_path) as server:
            collector = collector_of(recording_of(server.pid))
            for line in "waits", "aim 2", "spin":
                server.tell(line)
            order = start_order(server, "add", "tiny*")
            status = Path(f"/proc/{server.pid}/status")
            while "TracerPid:\t0" in status.read_text() and order.poll() is None:
                pass
            os.kill(collector, blow)
            server.tell("round 10")
            if blow == signal.SIGSTOP:
                os.kill(collector, signal.SIGCONT)
            order.communicate(timeout=60)
            server.tell("round 10")


def test_a_stopped_program_is_changed_and_stays_stopped(tmp_path):
    with steered(tmp_path) as server:
        server.tell("spin")
        os.kill(server.pid, signal.SIGSTOP)
        wait_until(lambda: state_of(server.pid) == "T")
        server.ctl("add", "hot")
        wait_until(lambda: state_of(server.pid) == "T")
        os.kill(server.pid, signal.SIGCONT)
        server.tell("round 5")
        assert server.snapshot().calls["window/hot"] == 5 * THREADS


def test_a_program_that_exits_meanwhile_keeps_its_status(tmp_path):
    for _ in range(max(4, CYCLES // 5)):
        with steered(tmp_path) as server:
            server.tell("waits")
            order = start_order(server, "add", "tiny*")
            time.sleep(random.uniform(0, 0.06))
        order.communicate(timeout=60)
        assert order.returncode in (0, 1, 2)


def test_a_thread_that_sleeps_inside_the_first_bytes_goes_on(tmp_path):
    with steered(tmp_path) as server:
        server.tell("hold 0")
        server.ctl("add", "raw_read")
        server.tell("release")


def test_a_function_that_a_signal_has_interrupted_is_refused_until_the_handler_returns(tmp_path):
    with steered(tmp_path) as server:
        server.tell("hold 1")
        done = server.ctl("add", "touch,hot")
        assert "touch in steered is left as it is: a signal has interrupted" in done.stderr
        assert "added hot" in done.stdout
        server.tell("release")
        assert "added touch" in server.ctl("add", "touch").stdout


def test_workers_are_changed_though_they_have_recorded_nothing_or_come_later(tmp_path):
    with steered(tmp_path, "nothing") as server:
        silent = server.tell("fork")
        assert server.ctl("add", "hot").stdout.endswith(f"in {server.pid} steered, {silent} steered\n")
        server.tell("call 1")
        forked = server.tell("fork")
        server.tell("call 2")
        spawned = server.tell("spawn")
        server.tell("call 3")
        assert mip("ctl", spawned, "remove", "hot").stdout.endswith(f"\nin {spawned} steered\n")
        server.tell("call 100")
        server.tell("leave")
        server.tell("call 2")
    found = {r["process"]["pid"]: (r.calls, r.hook("hot")["calls"]) for r in reports_in(tmp_path)}
    assert found == {silent: ({"hot": 1}, 1), forked: ({"hot": 4}, 4), spawned: ({"hot": 3}, 3)}


@pytest.mark.parametrize("stages", ["window", None])
def test_an_entry_waits_for_a_module_that_loads_later(tmp_path, stages):
    with steered(tmp_path, stages) as server:
        assert "no module of that name" in server.ctl("add", "cbrt@libm", status=1).stderr
        server.tell("load")
        assert server.snapshot().hook("cbrt@libm")["calls"] == 1


def test_a_stage_can_be_added_to_a_library_that_no_preset_names(tmp_path):
    with steered(tmp_path, None) as server:
        server.tell("load")
        assert server.ctl("add", "cbrt@libm").stdout.startswith("added cbrt in libm")
        server.tell("load")
        assert server.snapshot().hook("cbrt@libm")["calls"] == 1


def test_stages_from_the_start_can_be_removed_relabelled_and_trimmed(tmp_path):
    with steered(tmp_path, "window,work=hot,tiny1?") as server:
        assert server.ctl("remove", "work").stdout.startswith("removed work: hot in steered\n")
        server.tell("call 100")
        server.ctl("add", "work=hot")
        server.tell("call 2")
        assert server.ctl("add", "work=hot").stdout.startswith("already timing work: hot")
        assert "removed work" in server.ctl("add", "other=hot").stdout
        server.tell("call 3")
        assert server.ctl("remove", "tiny11").stdout.count("removed") == 1
        for line in "aim 11", "call 100", "aim 12", "call 4":
            server.tell(line)
        server.ctl("add", "tiny11")
        for line in "aim 11", "call 5":
            server.tell(line)
    (report,) = reports_in(tmp_path)
    assert report.calls == {
        "window": 6,
        "window/work": 2,
        "window/other": 3,
        "window/tiny12": 4,
        "window/tiny11": 5,
    }


def test_the_reply_says_why_the_rest_was_not_hooked(tmp_path):
    with steered(tmp_path) as server:
        done = server.ctl("add", "hot", "windwo", "vfork@libc")
        assert "windwo matches nothing yet: no function has that name; nearest: window" in done.stderr
        assert "vfork in libc.so.6 is left as it is: it returns twice" in done.stderr
        assert "none of this preset's functions was loaded" in server.ctl("add", "llama.cpp", status=1).stderr
        assert "no stage that is timed has that name" in server.ctl("remove", "tiny5", status=1).stderr
        assert "was timing nothing" in server.ctl("remove", "windwo").stdout


def test_a_late_stage_has_the_share_of_its_own_time_and_can_be_the_verdict(tmp_path):
    with steered(tmp_path) as server:
        server.tell("call 1000000")
        server.ctl("add", "hot")
        server.tell("call 300000")  # on any machine, over the 50 ms from which a late stage is weighed
        report = server.snapshot()
        server.ctl("reset")
        server.tell("call 10")
        afresh = server.snapshot()
    window, hot = report.stage("window"), report.stage("window/hot")
    assert hot["untimed_ms"] == pytest.approx(window["first_ms"], abs=0.01)
    assert hot["timed_since_ms"] > window["first_ms"] and window["timed_since_ms"] == 0
    assert hot["pct_of_total"] == pytest.approx(
        100 * hot["total_ms"] / (window["total_ms"] - window["first_ms"])
    )
    assert report["verdict"]["where"] == "window/hot"
    assert any(note.startswith("Timed only from ") and ": hot." in note for note in report["notes"])
    assert afresh.stage("window/hot")["untimed_ms"] == 0
    assert not any("Timed only" in note for note in afresh["notes"])


def test_the_time_before_a_first_stage_was_added_is_not_held_against_the_stages(tmp_path):
    with steered(tmp_path, "call_once") as server:
        server.tell("once")
        server.tell("call 600000")
        server.ctl("add", "window")
        server.tell("call 150000")
        assert server.snapshot()["verdict"]["where"] == "window"


def test_sampling_can_be_turned_on_and_off_for_later_workers_too(tmp_path):
    def samples():
        server.tell("call 20000")
        report = json.loads(Path(mip("ctl", worker, "snapshot").stdout.strip()).read_text())
        return (report.get("samples") or {}).get("count", 0)

    with steered(tmp_path, sample=0) as server:
        server.ctl("sample", 500)
        worker = server.tell("fork")
        wait_until(lambda: samples() > 20)
        server.ctl("sample", 0)
        assert samples() == samples()


@pytest.mark.parametrize(
    ("launcher", "reason"),
    [
        (lambda: confined("refuse", "ptrace"), "the host forbids ptrace"),
        (lambda: confined("kill", "ptrace"), "the host forbids ptrace"),
        (lambda: [build("deny_writable_code.c")], "does not allow code to be made writable"),
    ],
)
@pytest.mark.unsanitized  # LeakSanitizer needs ptrace itself
def test_a_host_that_forbids_the_patch_is_named(tmp_path, launcher, reason):
    """The collector inherits the restriction, if it starts under it."""
    preload = ["env", "LD_PRELOAD=" + str(MIP.parent / "libmip.so")]
    with steered(tmp_path, launcher=[*launcher(), *preload], LD_PRELOAD="") as server:
        assert reason in server.ctl("add", "hot", status=1).stderr
        server.tell("call 3")


def test_a_program_that_may_have_confined_itself_is_not_halted_but_can_lose_a_stage(tmp_path):
    with steered(tmp_path) as server:
        server.tell("confine")
        assert "seccomp filter" in server.ctl("add", "hot", status=1).stderr
        server.ctl("remove", "window")
        server.tell("call 1")
        server.ctl("add", "window")
        server.tell("call 1")
        assert server.snapshot().calls == {"window": 1}
