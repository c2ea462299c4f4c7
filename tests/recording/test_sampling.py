"""The expected times are those that tests/programs/sampled.c measures out."""

import json
import os
import shlex
import shutil
import subprocess

import host
import pytest
import stand_in
from harness import LIBMIP, MIP, mip
from recorder import build, confined, record, record_and_compare, reports_in
from served import serving

BUILDS = {"plain": (), "frame-pointers": ("-fno-omit-frame-pointer",), "fixed-address": ("-no-pie", "-O0")}
needs_sampling = pytest.mark.requires(*host.SAMPLING)


def sample(folder, scenario, stages, *flags, rate=250, **settings):
    host.require(*host.SAMPLING)
    return record(folder, [build("sampled.c", *flags), scenario], stages, sample=rate, **settings).report


def stage(report, path):
    (row,) = [row for row in report["samples"]["stages"] if row["path"] == path]
    return row


def share(row, name, kind="computing_ms"):
    return sum(f[kind] for f in row["functions"] if name in (f["name"], f["via"])) / row[kind]


def next_stages(folder):
    last_line = mip("report", cwd=folder).stdout.splitlines()[-1]
    (assignment,) = shlex.split(last_line)
    assert assignment.startswith("MIP_STAGES=")
    return assignment.removeprefix("MIP_STAGES=")


@pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
@pytest.mark.slow
def test_a_stage_is_split_into_computing_and_waiting_functions(tmp_path, flags):
    report = sample(tmp_path, "requests", "request", *flags)
    request = stage(report, "request")
    assert request["computing_ms"] == pytest.approx(1000, rel=0.3)
    assert request["waiting_ms"] == pytest.approx(900, rel=0.4)
    assert share(request, "multiply") == pytest.approx(0.75, abs=0.1)
    assert share(request, "normalize") == pytest.approx(0.25, abs=0.1)
    assert share(request, "read_input", "waiting_ms") == pytest.approx(5 / 9, abs=0.2)
    assert share(request, "stall", "waiting_ms") == pytest.approx(4 / 9, abs=0.2)
    callers = {call["call"]: call.get("callers") for call in report["slowest"]}
    assert callers.pop(13) == "serve_upload ← main"
    # The rest are slowest by chance, perhaps in a stall of the machine that also lost their samples.
    assert set(callers.values()) - {None} == {"serve_usual ← main"}


def test_samples_go_to_the_stage_that_was_open_at_that_microsecond(tmp_path):
    report = sample(tmp_path, "short", "tick,tock", rate=1000)
    for own, other in (("tick", "tock"), ("tock", "tick")):
        assert share(stage(report, own), own) > 0.8
        assert share(stage(report, own), other) < 0.03


@pytest.mark.slow
def test_walks_step_over_nested_return_stubs(tmp_path):
    report = sample(tmp_path, "requests", "request,forward,layer,multiply,read_input", warmup=15)
    multiply = stage(report, "request/forward/layer/multiply")
    assert multiply["callers"][0]["names"] == "layer ← forward ← request"
    assert multiply["computing_ms"] == pytest.approx(10 * 30, rel=0.3)
    assert stage(report, "request/read_input")["callers"][0]["names"] == "fetch ← request ← serve_usual"


@pytest.mark.slow
def test_the_proposed_stages_work_as_pasted(tmp_path):
    sample(tmp_path, "requests", "request")
    entries = next_stages(tmp_path)
    assert {"request", "forward", "fetch", "multiply", "normalize"} <= set(entries.split(","))
    assert "layer" not in entries
    (tmp_path / "next").mkdir()
    report = record(tmp_path / "next", [build("sampled.c"), "requests"], entries).report
    assert report.calls["request/forward/multiply"] == 25
    assert all(hook["status"] == "hooked" and hook["calls"] for hook in report["hooks"])


@pytest.mark.slow
def test_a_user_who_knows_no_symbol_gets_stages_for_all_threads(tmp_path):
    report = sample(tmp_path, "threads", "")
    assert stage(report, "")["computing_ms"] > 0.6 * 12 * 400
    assert set(next_stages(tmp_path).split(",")) == {"layer", "multiply", "normalize"}


def test_a_function_shows_its_caller_and_a_marked_stage_its_inside(tmp_path):
    report = sample(tmp_path, "sync", "cuStreamSynchronize")
    assert share(stage(report, "marked"), "normalize") > 0.9
    assert stage(report, "cuStreamSynchronize")["callers"][0]["names"] == "copy_logits ← main"
    assert "Who waits for the GPU" not in mip("report", cwd=tmp_path).stdout  # it only has the driver's name


@needs_sampling
@pytest.mark.slow
def test_a_sync_shows_its_caller(tmp_path):
    stand_in.run(tmp_path, "heavy", sample=100)
    section = mip("report", cwd=tmp_path).stdout.split("Who waits for the GPU\n")[1]
    assert section.splitlines()[1].endswith("heavy ← main")


@pytest.mark.slow
def test_deep_stacks_and_generated_code_keep_their_stage(tmp_path):
    report = sample(tmp_path, "deep", "recurse,run_generated")
    assert share(stage(report, "recurse"), "multiply") > 0.9
    assert stage(report, "run_generated")["functions"][0]["label"] == "(generated code) ← run_generated"


@pytest.mark.slow
def test_openmp_workers_compute_under_the_stage_that_started_them(tmp_path):
    report = sample(tmp_path, "parallel", "in_parallel", "-fopenmp", OMP_WAIT_POLICY="passive")
    assert stage(report, "in_parallel")["computing_ms"] == pytest.approx(10 * 3 * 30, rel=0.3)


@needs_sampling
@pytest.mark.slow
def test_threads_that_wake_often_compute_no_longer_than_the_kernel_says(tmp_path):
    core = str(min(os.sched_getaffinity(0)))
    recording = record(tmp_path, ["taskset", "-c", core, build("sampled.c"), "beats"])
    (beat,) = [row for row in recording.report["samples"]["threads"] if row["name"] == "beat"]
    assert beat["computing_ms"] < 1.5 * sum(map(float, recording.stdout.split())) + 100


@pytest.mark.slow
def test_a_name_of_over_1024_bytes_is_demangled(tmp_path):
    symbol = "_ZN5model6kernelI" + "N5model4TileE" * 100 + "EEvv"
    report = sample(tmp_path, "sync", "", f"-Dnormalize={symbol}")
    assert stage(report, "marked")["functions"][0]["name"] == "model::kernel"


@needs_sampling
@pytest.mark.slow
def test_a_separate_debug_file_gives_a_stripped_program_its_names(tmp_path):
    program = shutil.copy(build("sampled.c"), tmp_path / "server")
    subprocess.run(["objcopy", "--only-keep-debug", program, tmp_path / "server.debug"], check=True)
    subprocess.run(["objcopy", "-S", "--add-gnu-debuglink=server.debug", program], cwd=tmp_path, check=True)

    def hottest(folder):
        folder.mkdir()
        report = record(folder, [program, "sync"], "", sample=250).report
        return stage(report, "marked")["functions"][0]["name"]

    assert hottest(tmp_path / "with") == "normalize"
    (tmp_path / "server.debug").unlink()
    symbols = subprocess.check_output(["nm", build("sampled.c")], text=True).splitlines()
    (address,) = [int(line.split()[0], 16) for line in symbols if line.endswith(" normalize")]
    assert hottest(tmp_path / "without") == f"server+{address:#x}"
    assert "server has no symbols" in mip("report", cwd=tmp_path / "without").stdout


@needs_sampling
@pytest.mark.slow
def test_the_program_sees_no_signal_and_no_eintr(tmp_path):
    recording = record_and_compare(tmp_path, [build("sampled.c"), "touchy"], "be_touchy", sample=1000)
    row = stage(recording.report, "be_touchy")
    assert recording.stdout == "1\n"
    assert row["computing_ms"] > 100 < share(row, "epoll_wait", "waiting_ms") * row["waiting_ms"]


@pytest.mark.parametrize(
    ("verdict", "call", "note"),
    [
        ("refuse", "perf_event_open", "perf_event_open: Operation not permitted"),
        ("refuse", "process_vm_readv", "may not read"),
        ("kill", "perf_event_open", "SystemCallFilter=perf_event_open"),
        ("kill", "process_vm_readv", "SystemCallFilter=process_vm_readv"),
    ],
)
@pytest.mark.slow
def test_a_host_that_forbids_sampling_is_named_in_the_report(tmp_path, verdict, call, note):
    command = [MIP, "run", "--sample=99", "-s", "marked_work", "--", build("sampled.c"), "sync"]
    done = subprocess.run([*confined(verdict, call), *command], cwd=tmp_path, capture_output=True, text=True)
    assert note in done.stdout
    assert reports_in(tmp_path)[0].calls["marked_work"] == 20


@needs_sampling
def test_reset_and_pause_apply_to_samples(tmp_path):
    with serving(tmp_path, sample=250) as server:
        server.requests(1, 300)
        assert server.snapshot()["samples"]["count"] > 0
        server.ctl("pause")
        server.ctl("reset")
        server.requests(1, 300)
        assert server.snapshot()["samples"]["stages"] == []
        server.ctl("resume")
        server.requests(1, 500)
        assert stage(server.snapshot(), "request/step")["computing_ms"] > 0


@needs_sampling
@pytest.mark.slow
def test_merged_reports_add_up_their_samples(tmp_path):
    for _ in range(2):
        record(tmp_path, [build("sampled.c"), "sync"], "", sample=250)
    parts = [stage(report, "marked") for report in reports_in(tmp_path)]
    merged = stage(json.loads(mip("report", "--json", *tmp_path.glob("mip-*.json")).stdout), "marked")
    assert merged["computing_ms"] == pytest.approx(sum(part["computing_ms"] for part in parts))
    assert merged["functions"][0]["computing_ms"] == pytest.approx(
        sum(p["functions"][0]["computing_ms"] for p in parts)
    )


@pytest.mark.parametrize("program", [LIBMIP, MIP])
def test_libunwind_is_loaded_only_on_demand(program):
    needed = subprocess.check_output(["readelf", "-d", program], text=True)
    assert "NEEDED" in needed
    assert "libunwind" not in needed
