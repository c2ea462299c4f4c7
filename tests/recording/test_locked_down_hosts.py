"""Containers and hosts that deny things. Most of these need root, to make namespaces or to change user."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, LIBMIP, mip
from recorder import build, confined, ended_reports, environment, record, recording_of, reports_in, wait_until

STAGES = "parent_work,child_work,serve,work"
PRELOAD = ["env", f"LD_PRELOAD={LIBMIP}"]
AS_PID_1 = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *PRELOAD]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

needs_root = pytest.mark.requires("root", "mount namespaces", "PID namespaces")


def with_mounts(folder, script, command, **settings):
    """Runs `script` in a private mount namespace, then the command with the library."""
    wrapper = ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *PRELOAD]
    return record(folder, [*wrapper, *command], STAGES, LD_PRELOAD="", **settings)


@pytest.fixture
def public_folder():
    """A copy of mip and a test program that any user can run, in a folder that any user can write."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        for path in (LIBMIP, BUILD / "mip", build("processes.c")):
            shutil.copy(path, name)
        yield Path(name)


@needs_root
def test_pid_1_gets_its_report_and_does_not_see_the_collector_in_wait(tmp_path):
    recording = record(
        tmp_path, [*AS_PID_1, build("processes.c"), "children"], STAGES, LD_PRELOAD="", timeout=60
    )
    assert recording.stdout == "reaped 7\n"
    assert len(recording.reports) == 6
    assert (recording.reports[0]["process"]["pid"], recording.reports[0].total("parent_work")) == (1, 2)


@needs_root
def test_pid_1_killed_outright_leaves_its_periodic_report_and_no_other_is_overwritten(tmp_path):
    """Two containers share the folder, and each program is PID 1."""

    def has_both():
        with contextlib.suppress(FileNotFoundError):  # one is being moved aside for the other
            return len({report["process"]["ended"] for report in reports_in(tmp_path)}) == 2

    private_shm = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm; exec "$@"', "sh"]
    variables = environment(tmp_path, STAGES, interval=0.05, LD_PRELOAD="")
    command = [*private_shm, *AS_PID_1, build("processes.c"), "hang"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as container:
        try:
            wait_until(lambda: reports_in(tmp_path))
            record(tmp_path, [*AS_PID_1, build("endings.c")], STAGES, LD_PRELOAD="")
            # It is idle, so only this makes it write again.
            (tmp_path / "mip-1.1.json").unlink()
            wait_until(has_both)
        finally:
            container.send_signal(signal.SIGKILL)
    found = {report["process"]["ended"]: report.calls for report in reports_in(tmp_path)}
    assert found == {"running": {"parent_work": 1}, "exit": {"serve": 1, "serve/work": 10}}


@needs_root
def test_a_child_in_a_new_pid_namespace_is_not_mistaken_for_another_process(tmp_path):
    recording = record(tmp_path, [build("processes.c"), "new_pid_namespace"], STAGES)
    assert [(r.total("child_work"), r["process"]["ended"]) for r in recording.reports] == [
        (2, "exit"),
        (0, "exit"),
    ]


@needs_root
def test_a_64_kib_dev_shm_is_left_alone(tmp_path):
    script = "mount -t tmpfs -o size=64k none /dev/shm"
    recording = with_mounts(tmp_path, script, [build("many_threads.c")])
    assert (recording.stdout, recording.report.calls) == ("done\n", {"work": 10_000})


@needs_root
def test_with_no_room_anywhere_the_program_runs_unprofiled(tmp_path):
    script = "mount -t tmpfs -o size=64k none /dev/shm; mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp"
    recording = with_mounts(tmp_path, script, [build("many_threads.c")], TMPDIR="", XDG_RUNTIME_DIR="")
    assert recording.stdout == "done\n"
    assert re.fullmatch(r"mip: .*/dev/shm.*set TMPDIR; the program runs unprofiled\n", recording.stderr)


@needs_root
def test_a_full_disk_is_named_and_the_program_is_unharmed(tmp_path):
    script = "mkdir out; mount -t tmpfs -o size=4k none out; head -c 4096 /dev/zero >out/filler"
    recording = with_mounts(tmp_path, script, [build("endings.c")], output="out/")
    assert re.match(r"mip: .*out/mip-\d+\.json.*No space left on device.*\n", recording.stderr)


@needs_root
def test_a_read_only_working_folder_gets_one_line(tmp_path):
    script = "mkdir ro; mount -t tmpfs -o ro none ro; cd ro"
    recording = with_mounts(tmp_path, script, [build("processes.c"), "children"], output="")
    assert recording.stdout == "reaped 7\n"
    assert re.fullmatch(r"mip: cannot write reports to \S+/ro \(Read-only.*MIP_OUTPUT.*\n", recording.stderr)


@needs_root
def test_a_user_without_privileges_is_recorded(public_folder):
    command = [
        *AS_NOBODY,
        "env",
        f"LD_PRELOAD={public_folder}/libmip.so",
        public_folder / "processes",
        "children",
    ]
    assert len(record(public_folder, command, STAGES, LD_PRELOAD="").reports) == 6


@needs_root
def test_a_program_that_drops_its_privileges_and_forks_is_recorded(tmp_path):
    record(tmp_path, [build("processes.c"), "drop"], STAGES)
    assert [report.calls for report in ended_reports(tmp_path, 2)] == [{"parent_work": 2}, {"child_work": 6}]


def test_only_the_user_can_open_a_recording_and_programs_cannot_write_patches(tmp_path):
    command = [build("processes.c"), "hang"]
    with subprocess.Popen(
        command, env=environment(tmp_path, STAGES), stdout=subprocess.PIPE, umask=0
    ) as program:
        try:
            program.stdout.readline()
            folder = recording_of(program.pid)
            files = [path for path in folder.iterdir() if path.is_file()]
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
            smaps = Path(f"/proc/{program.pid}/smaps").read_text()
            flags = re.search(r"/plans\n.*?VmFlags:([^\n]*)", smaps, re.DOTALL)[1].split()
            assert "rd" in flags and "mw" not in flags  # mw: may be made writable
        finally:
            program.kill()
    ended_reports(tmp_path)


@needs_root
def test_a_recording_that_belongs_to_another_user_is_not_joined(public_folder):
    preload = f"{public_folder}/libmip.so"
    command = [*AS_NOBODY, "env", f"LD_PRELOAD={preload}", public_folder / "processes", "hang"]
    variables = environment(public_folder, STAGES, LD_PRELOAD="")
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            theirs = recording_of(other.pid)
            ours = record(public_folder, ["printenv", "MIP_SESSION"], STAGES, session=theirs).stdout
            assert "mip-recording-" in ours and ours.strip() != str(theirs)
        finally:
            other.kill()
    ended_reports(public_folder, 2)


def test_where_writable_code_is_denied_hooks_are_refused_with_the_reason(tmp_path):
    command = [build("deny_writable_code.c"), *PRELOAD, build("endings.c")]
    recording = record(tmp_path, command, "work", LD_PRELOAD="")
    assert recording.report.hook("work")["status"] == "refused"
    assert "work was refused: the host does not allow code to be made writable" in recording.stderr


def test_a_filter_that_kills_for_setting_resources_costs_nothing(tmp_path):
    """The calls of systemd's group @resources."""
    calls = [
        "ioprio_set",
        "mbind",
        "migrate_pages",
        "move_pages",
        "set_mempolicy",
        "setpriority",
        "setrlimit",
    ]
    calls += [f"sched_set{what}" for what in ("affinity", "attr", "param", "scheduler")]
    command = [*confined("kill", *calls), *PRELOAD, build("endings.c")]
    assert record(tmp_path, command, "work", LD_PRELOAD="").report.calls == {"work": 10}


def test_a_collector_that_may_not_open_a_socket_says_so_to_ctl(tmp_path):
    command = [*confined("refuse", "socket"), *PRELOAD, build("processes.c"), "hang"]
    variables = environment(tmp_path, STAGES, LD_PRELOAD="")
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            said = mip("ctl", program.pid, "pause", status=1).stderr
            assert "could not open a Unix socket (Operation not permitted)" in said
        finally:
            program.kill()
    assert ended_reports(tmp_path)[0].calls == {"parent_work": 1}


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("limit", "cause"),
    [("--fsize=1000000", "ulimit -f"), ("--as=100000000", "ulimit -v"), ("--as=250000000", "ulimit -v")],
)
def test_a_limit_that_leaves_no_room_for_a_recording_is_named(tmp_path, limit, cause):
    command = ["prlimit", limit, *PRELOAD, build("endings.c")]
    said = record(tmp_path, command, "work", LD_PRELOAD="").stderr
    assert re.fullmatch(f"mip: .*{cause}.*; the program runs unprofiled\n", said)


@pytest.mark.unsanitized
def test_a_collector_that_has_run_out_of_descriptors_says_so(tmp_path):
    said = record(tmp_path, ["prlimit", "--nofile=6", *PRELOAD, build("endings.c")], LD_PRELOAD="").stderr
    assert re.fullmatch("mip: .*Too many open files; the program runs unprofiled\n", said)
    # It cannot list its folder either, to remove it.
    shutil.rmtree(re.search(r"/[\w/]*mip-recording-\w+", said)[0], ignore_errors=True)


@needs_root
def test_the_buffer_takes_an_eighth_of_a_small_memory_limit(tmp_path):
    script = """
        mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
        echo 33554432 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes
        true"""
    measure = ["sh", "-c", 'sleep 1; du -k "$MIP_SESSION/recording"']
    assert 0 < int(with_mounts(tmp_path, script, measure).stdout.split()[0]) < 6144


def with_task_limit(folder, tasks):
    """Under a user of its own, since the limit counts all of a user's tasks, the dying too."""
    user = 2**30 + secrets.randbelow(2**29)
    limited = [
        "prlimit",
        f"--nproc={tasks}",
        "setpriv",
        f"--reuid={user}",
        f"--regid={user}",
        "--clear-groups",
    ]
    shutil.copy(build("endings.c"), folder)
    command = [*limited, "env", f"LD_PRELOAD={folder}/libmip.so", folder / "endings"]
    return record(folder, command, "work", LD_PRELOAD="", prometheus="all.prom")


@needs_root
@pytest.mark.parametrize("tasks", [1, 2])
def test_with_no_task_to_spare_the_program_runs_unprofiled(public_folder, tasks):
    said = with_task_limit(public_folder, tasks).stderr
    assert re.fullmatch(r"mip: cannot start the collector.*; the program runs unprofiled\n", said)


@needs_root
@pytest.mark.unsanitized
def test_a_collector_that_is_short_of_threads_does_the_work_itself(public_folder):
    assert with_task_limit(public_folder, 4).report.calls == {"work": 10}
    metrics = public_folder / "all.prom"
    wait_until(lambda: metrics.exists() and re.search(r"^mip_recording\S* 0$", metrics.read_text(), re.M))
    assert 'stage="work"' in metrics.read_text()


def test_run_explains_a_static_program(tmp_path):
    done = mip("run", "--", build("endings.c", "-static"), "exit", status=3, cwd=tmp_path)
    assert "statically linked" in done.stderr


@needs_root
def test_run_explains_a_setuid_program(public_folder):
    program = public_folder / "processes"
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    done = mip("run", "--", program, cwd=public_folder)
    assert "is setuid" in done.stderr and done.stdout == "reaped 0\n"
