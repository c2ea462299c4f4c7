"""With no setting, a program that loads nothing of interest waits for no collector, and misses nothing."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import CACHE, LIBMIP, MIP, mip, need
from recorder import build, ended_reports, reports_in, wait_until
from served import Server


def bare(library=LIBMIP, **more):
    return {"PATH": os.environ["PATH"], "LD_PRELOAD": str(library), **more}


def run(folder, *command, library=LIBMIP, **more):
    done = subprocess.run(command, cwd=folder, env=bare(library, **more), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def installation(folder, collector):
    """The library, with a script in the place of `mip`."""
    folder.mkdir()
    for file in (LIBMIP, LIBMIP.with_name("mip-wait")):
        shutil.copy(file, folder)
    (folder / "mip").write_text(f"#!/bin/sh\n{collector}\n")
    (folder / "mip").chmod(0o755)
    return folder / LIBMIP.name


def plugin(name, *flags):
    return [build("plugin_host.c"), build("plugin_host.c", "-DPLUGIN", *flags, name=name)]


def test_a_health_check_starts_no_collector_and_leaves_nothing(tmp_path):
    log = tmp_path / "log"
    library = installation(tmp_path / "mip", f'echo "$@" >>{log}; exec {MIP} "$@"')

    def starts_a_collector(**settings):
        log.write_text("")
        script = "/bin/true && cat /dev/null || exit 1; echo $MIP_SESSION"
        done = run(tmp_path, "sh", "-c", script, library=library, **settings)
        assert not done.stderr and done.stdout.startswith("/")
        wait_until(lambda: not Path(done.stdout.strip()).exists())
        return bool(log.read_text())

    assert starts_a_collector(MIP_WARMUP="0")
    # On a busy machine, even this may last long enough to get one.
    assert not all(starts_a_collector() for _ in range(50))
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.parametrize(("name", "flags"), [("libllama.so", []), ("libplain.so", ["-DMARKS"])])
def test_a_module_of_interest_that_is_loaded_later_loses_no_call(tmp_path, name, flags):
    done = run(tmp_path, *plugin(name, *flags))
    (report,) = reports_in(tmp_path)
    assert report.calls == {"tokenize": 100000}
    assert f"mip-{report['process']['pid']}.json" in done.stderr


@pytest.mark.parametrize("settings", [{}, {"MIP_WARMUP": "0"}], ids=["early", "with a collector"])
@pytest.mark.parametrize("soname", ["libllama.so.0", "libengine.so", ""])
def test_a_module_of_interest_is_known_behind_links_of_other_names(tmp_path, settings, soname):
    host, library = plugin(f"libllama.so.{len(soname)}", *[f"-Wl,-soname,{soname}"] * bool(soname))
    (tmp_path / "chosen").symlink_to(library)
    (tmp_path / "libengine.so").symlink_to("chosen")
    run(tmp_path, host, tmp_path / "libengine.so", **settings)
    (report,) = reports_in(tmp_path)
    assert report.calls == {"tokenize": 100000}


@pytest.mark.parametrize(
    "script",
    [
        "exec COMMAND",
        "COMMAND; true",
        "(sleep 0.3; COMMAND) >/dev/null 2>&1 &",
        "for i in $(seq 60); do /bin/true & done; wait; COMMAND; true",
        "sleep 0.3; COMMAND; true",
    ],
)
def test_a_script_and_the_program_that_it_starts_are_one_recording(tmp_path, script):
    command = shlex.join(map(str, plugin("libllama.so")))
    check = '[ "$MIP_SESSION" = "$(sh -c "echo \\$MIP_SESSION")" ] || exit 1; '
    done = run(tmp_path, "sh", "-c", check + script.replace("COMMAND", command))
    (report,) = ended_reports(tmp_path)
    assert report.calls == {"tokenize": 100000}
    assert script.endswith("&") or f"mip-{report['process']['pid']}.json" in done.stderr


def test_a_crowd_of_programs_that_outruns_the_collector_stays_one_recording(tmp_path):
    log = tmp_path / "log"
    library = installation(tmp_path / "mip", f'echo >>{log}; /bin/sleep 0.7; exec {MIP} "$@"')
    crowd = "for i in $(seq 100); do printenv MIP_SESSION & done; wait"
    done = run(
        tmp_path, "sh", "-c", f"{crowd}; {shlex.join(map(str, plugin('libllama.so')))}", library=library
    )
    sessions = done.stdout.splitlines()
    assert (len(sessions), len(set(sessions)), log.read_text()) == (100, 1, "\n")
    (report,) = ended_reports(tmp_path)
    assert (report.calls, report["dropped_calls"]) == ({"tokenize": 100000}, 0)


def test_an_interpreter_that_is_loaded_later_gets_the_presets(tmp_path):
    prefix = CACHE / "python3.12"
    need(prefix.exists(), "Python 3.12")
    script = """
from wsgiref.handlers import SimpleHandler
import io, sys
def app(environ, start):
    start("200 OK", [])
    return [b""]
environ = {"REQUEST_METHOD": "GET", "SERVER_PROTOCOL": "HTTP/1.0"}
SimpleHandler(io.BytesIO(), io.BytesIO(), sys.stderr, environ).run(app)
"""
    run(tmp_path, build("python_host.c"), prefix / "lib/libpython3.12.so", script, PYTHONHOME=str(prefix))
    (report,) = reports_in(tmp_path)
    assert [route["count"] for route in report["requests"]["routes"]] == [1]


def test_a_program_that_lasts_is_sampled_and_takes_orders_from_its_first_moment(tmp_path):
    with subprocess.Popen(
        ["sh", "-c", "echo; while :; do :; done"], cwd=tmp_path, env=bare(), stdout=subprocess.PIPE
    ) as program:
        try:
            program.stdout.readline()
            mip("ctl", program.pid, "reset")
            wait_until(lambda: any(report["verdict"] for report in reports_in(tmp_path)), 60)
        finally:
            program.kill()
    (report,) = ended_reports(tmp_path)
    assert report["process"]["pid"] == program.pid


def test_a_stage_can_be_added_to_a_module_that_was_of_no_interest(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([build("served.c")], cwd=tmp_path, env=bare(), text=True, **pipes) as process:
        server = Server(process)
        server.requests(3)
        assert server.ctl("add", "request").stdout.startswith("added request in served\n")
        server.requests(7)
        server.stop()
    (report,) = ended_reports(tmp_path)
    assert report.calls == {"request": 7}


@pytest.mark.slow
def test_a_collector_that_fails_to_start_later_is_not_passed_over_in_silence(tmp_path):
    library = installation(tmp_path / "mip", 'rm -r "$3"')
    done = run(tmp_path, *plugin("libllama.so"), library=library)
    assert "the collector did not start" in done.stderr


def test_a_broken_stand_in_leaves_its_recording_to_the_collector(tmp_path):
    library = installation(tmp_path / "mip", f'exec {MIP} "$@"')
    library.with_name("mip-wait").write_bytes(b"\0")
    run(tmp_path, *plugin("libllama.so"), library=library)
    (report,) = reports_in(tmp_path)
    assert report.calls == {"tokenize": 100000}


@pytest.mark.requires("seccomp filters")
def test_a_filter_that_kills_for_making_a_recording_spares_the_program(tmp_path):
    umask = "95"
    command = [build("confined.c"), "kill", umask, "env", f"LD_PRELOAD={LIBMIP}", "echo", "alive"]
    assert subprocess.check_output(command, cwd=tmp_path, env=bare(""), text=True) == "alive\n"


def test_a_limit_on_the_size_of_files_spares_the_program_and_is_named(tmp_path):
    done = run(tmp_path, "sh", "-c", f"ulimit -f 100; LD_PRELOAD={LIBMIP} exec echo alive", library="")
    assert done.stdout == "alive\n" and "ulimit -f" in done.stderr
