"""Every way to end leaves a true report; and the program does not depend on its collector."""

import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import mip
from recorder import (
    build,
    collector_of,
    ended_reports,
    environment,
    hide,
    record,
    recording_of,
    reports_in,
    wait_until,
)

STAGES = "serve,work"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


class Server:
    """tests/programs/endings.c, making calls when it is told to."""

    def __init__(self, folder, **settings):
        self.process = subprocess.Popen(
            [build("endings.c"), "obey"],
            env=environment(folder, STAGES, **settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self.process.stdout.readline() == "ready\n"
        self.recording = recording_of(self.process.pid)
        self.collector = collector_of(self.recording)

    def step(self, count):
        print(count, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def finish(self):
        _, stderr = self.process.communicate("0\n", timeout=20)
        assert self.process.returncode == 0
        return stderr

    def kill_collector(self):
        os.kill(self.collector, signal.SIGKILL)
        wait_until(lambda: collector_of(self.recording) is None)
        self.recording = hide(self.recording)

    def kill_collector_after_a_report(self):
        wait_until(lambda: any(note.stat().st_size for note in self.recording.glob("report.*")))
        self.kill_collector()


def assert_ended_inside_serve(report, how):
    assert report["process"]["ended"] == how
    assert report.calls == {"serve": 0, "serve/work": 10}
    assert report.stage("serve")["unfinished"] == 1


@pytest.mark.parametrize("way", ["exit", "_exit", "quick_exit"])
def test_the_report_is_in_place_and_nothing_else_is_when_an_exit_returns(tmp_path, way):
    recording = record(tmp_path, [build("endings.c"), way], STAGES, status=3)
    assert_ended_inside_serve(recording.report, "exit")
    (path,) = tmp_path.iterdir()
    assert recording.stderr == f"mip: wrote {path}\n"


@pytest.mark.parametrize("way, number", [("abort", signal.SIGABRT), ("segfault", signal.SIGSEGV)])
def test_a_crash_leaves_a_report_that_says_where(tmp_path, way, number):
    record(tmp_path, [build("endings.c"), way], STAGES, status=-number)
    (report,) = ended_reports(tmp_path)
    assert_ended_inside_serve(report, "killed")
    assert any("serve" in sentence for sentence in report["suggestions"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_process_group_leaves_a_report_and_no_recording(tmp_path, number):
    server = Server(tmp_path)
    os.killpg(server.process.pid, number)
    assert server.process.wait() == -number
    assert_ended_inside_serve(ended_reports(tmp_path)[0], "killed")
    wait_until(lambda: not server.recording.exists() and collector_of(server.recording) is None)


def test_a_service_manager_that_signals_the_collector_too_loses_nothing(tmp_path):
    server = Server(tmp_path)
    os.kill(server.collector, signal.SIGTERM)
    server.step(5)
    server.finish()
    assert reports_in(tmp_path)[0].calls == {"serve": 1, "serve/work": 15}
    assert not server.recording.exists()


def test_the_library_installs_no_signal_handler_and_keeps_no_descriptor_or_thread(tmp_path):
    server = Server(tmp_path)
    process = Path(f"/proc/{server.process.pid}")
    status = dict(
        line.split(":\t") for line in (process / "status").read_text().splitlines() if ":\t" in line
    )
    assert (int(status["SigCgt"], 16), int(status["SigBlk"], 16), status["Threads"]) == (0, 0, "1")
    assert sorted(path.name for path in (process / "fd").iterdir()) == ["0", "1", "2"]
    server.finish()


def test_each_image_of_a_process_keeps_its_own_report(tmp_path):
    record(tmp_path, [build("endings.c"), "exec"], STAGES)
    before, after = sorted(reports_in(tmp_path), key=lambda report: report["process"]["ended"])
    assert_ended_inside_serve(before, "exec")
    assert after.calls == {"serve": 1, "serve/work": 10}
    pid = after["process"]["pid"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"mip-{pid}.1.json", f"mip-{pid}.json"]


def test_a_report_and_a_timeline_keep_the_permissions_of_those_whose_names_they_take(tmp_path):
    paths = [tmp_path / "run.json", tmp_path / "run.trace.json.gz"]
    for path in paths:
        path.touch(0o600)
    record(tmp_path, [build("endings.c")], STAGES, MIP_OUTPUT=paths[0], MIP_TRACE=1)
    assert [(path.stat().st_mode & 0o777, path.stat().st_size > 0) for path in paths] == [(0o600, True)] * 2


def test_an_exec_into_a_program_without_the_library_ends_the_report(tmp_path):
    record(tmp_path, [build("endings.c"), "exec_unprofiled"], STAGES)
    assert_ended_inside_serve(ended_reports(tmp_path)[0], "exec")


def test_both_reports_of_a_process_that_execs_are_named_and_shown(tmp_path):
    said = record(tmp_path, [build("endings.c"), "exec"], STAGES).stderr
    assert sorted(said.splitlines()) == sorted(f"mip: wrote {path}" for path in tmp_path.glob("mip-*.json"))
    (tmp_path / "run").mkdir()
    shown = mip("run", "-s", STAGES, "--", build("endings.c"), "exec", cwd=tmp_path / "run").stdout
    assert "2 processes merged" in shown


def test_a_failed_exec_is_not_the_end(tmp_path):
    record(tmp_path, [build("endings.c"), "failed_exec_then_abort"], STAGES, status=-signal.SIGABRT)
    (report,) = ended_reports(tmp_path)
    assert (report["process"]["ended"], report.total("work")) == ("killed", 11)


def test_a_running_program_has_a_periodic_report_that_says_where_it_is(tmp_path):
    server = Server(tmp_path, interval=0.05)
    assert_ended_inside_serve(wait_until(lambda: reports_in(tmp_path))[0], "running")
    server.finish()
    assert [report.calls for report in reports_in(tmp_path)] == [{"serve": 1, "serve/work": 10}]


@pytest.mark.slow
@pytest.mark.requires("access to other processes")
def test_a_collector_whose_main_thread_is_at_a_long_job_is_waited_for(tmp_path):
    """A tracer holds that one thread, for three times as long as a silent collector is given."""
    server, ptrace = Server(tmp_path), ctypes.CDLL(None).ptrace
    assert [ptrace(order, server.collector, None, None) for order in (PTRACE_SEIZE, PTRACE_INTERRUPT)] == [
        0,
        0,
    ]
    try:
        print(0, file=server.process.stdin, flush=True)
        time.sleep(1.5)
        assert server.process.poll() is None
    finally:
        ptrace(PTRACE_DETACH, server.collector, None, None)
    assert "does not answer" not in server.process.communicate(timeout=20)[1]
    assert len(reports_in(tmp_path)) == 1


def test_a_stopped_collector_holds_nothing_up_and_accounts_for_every_call(tmp_path):
    server = Server(tmp_path, buffer=1)
    os.kill(server.collector, signal.SIGSTOP)
    try:
        server.step(1_000_000)
        assert "does not answer" in server.finish()
    finally:
        os.kill(server.collector, signal.SIGCONT)
    (report,) = ended_reports(tmp_path)
    assert report["dropped_calls"] > 0
    assert report.calls_made == 1_000_011
    assert report.stage("serve")["calls"] == 1


def test_a_new_program_waits_only_once_for_a_stopped_collector(tmp_path):
    script = "echo; read line; /bin/true; echo; read line"
    with subprocess.Popen(
        ["sh", "-c", script],
        env=environment(tmp_path, STAGES),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as shell:
        shell.stdout.readline()
        recording = recording_of(shell.pid)
        collector, before = collector_of(recording), set(recording.glob("settings.*"))
        os.kill(collector, signal.SIGSTOP)
        try:
            print(file=shell.stdin, flush=True)
            shell.stdout.readline()
            attempts = set(recording.glob("settings.*")) - before
        finally:
            os.kill(collector, signal.SIGCONT)
    assert len(attempts) == 1


def test_recover_brings_back_a_run_whose_collector_died_before_any_report(tmp_path):
    server = Server(tmp_path, interval=0)
    server.kill_collector()
    server.step(5000)
    assert "mip recover" in server.finish()
    assert not reports_in(tmp_path)

    (path,) = mip("recover", server.recording).stdout.splitlines()
    (report,) = reports_in(tmp_path)
    assert Path(path).parent == tmp_path
    assert report.calls == {"serve": 1, "serve/work": 5010}
    assert (report["process"]["ended"], report["dropped_calls"]) == ("exit", 0)
    assert not server.recording.exists()


def test_recover_adds_what_the_rings_hold_to_the_last_periodic_report(tmp_path):
    server = Server(tmp_path, interval=1)
    server.kill_collector_after_a_report()
    server.step(5000)
    server.process.kill()
    server.process.wait()
    assert_ended_inside_serve(reports_in(tmp_path)[0], "running")

    mip("recover", server.recording)
    (report,) = reports_in(tmp_path)
    assert report.calls == {"serve": 0, "serve/work": 5010}
    assert (report.stage("serve")["unfinished"], report["process"]["ended"]) == (1, "killed")
    assert report.hook("work")["calls"] == 5010


@pytest.mark.parametrize(
    "idle, reason",
    [
        ({"reason": "no call so far"}, None),
        ({"reason": "it has a twin", "caveat": "shared"}, "it has a twin"),
    ],
)
@pytest.mark.slow
def test_recover_keeps_a_hooks_reason_past_its_first_call_only_if_it_is_a_caveat(tmp_path, idle, reason):
    server = Server(tmp_path, interval=1)
    server.kill_collector_after_a_report()
    server.step(5)
    server.finish()
    (path,) = tmp_path.iterdir()
    earlier = json.loads(path.read_text())
    earlier["hooks"] = [row | idle | {"calls": 0} for row in earlier["hooks"]]
    path.write_text(json.dumps(earlier))
    mip("recover", server.recording)
    (report,) = reports_in(tmp_path)
    assert (report.hook("work")["calls"], report.hook("work")["reason"]) == (5, reason)


@pytest.mark.slow
def test_recover_does_not_add_to_a_report_that_is_newer_than_the_collectors_note_of_it(tmp_path):
    server = Server(tmp_path, interval=1)
    server.kill_collector_after_a_report()
    server.step(5)
    server.finish()
    (path,) = tmp_path.iterdir()
    (tmp_path / "newer").write_text(path.read_text().replace('"calls":10,', '"calls":15,'))
    (tmp_path / "newer").replace(path)
    mip("recover", server.recording)
    assert [report.total("work") for report in reports_in(tmp_path)] == [15, 15]


def test_recover_counts_the_calls_that_died_with_the_collector(tmp_path):
    server = Server(tmp_path, interval=0)
    for _ in range(5):
        server.step(20_000)
        subprocess.run(["sleep", "0.2"])
    os.kill(server.collector, signal.SIGSTOP)
    server.step(100)
    server.kill_collector()
    server.finish()
    mip("recover", server.recording)
    assert reports_in(tmp_path)[0].calls_made == 100_111


def test_recover_leaves_a_recording_whose_collector_lives(tmp_path):
    server = Server(tmp_path)
    assert "still running" in mip("recover", server.recording, status=1).stderr
    server.finish()
    assert reports_in(tmp_path)[0].total("work") == 10
