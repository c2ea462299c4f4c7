"""Where NVIDIA's documents say other than one might assume. The stand-ins cite them."""

import os
import shutil
import subprocess

import pytest
from harness import mip
from pytest import approx
from recorder import build, ended_reports, environment, record, reports_in, wait_until
from stand_in import PROGRAMS, by_path, cupti_folder, driver, kernels, linked
from stand_in import run as run_workload


def loader_path(*driver_flags):
    return f"{driver(*driver_flags).parent}:{cupti_folder()}"


def run(folder, scenario, **settings):
    settings = {"LD_LIBRARY_PATH": cupti_folder()} | settings
    return record(folder, [linked("contracts.c"), scenario], "", **settings)


def advice(report):
    return " ".join(report["suggestions"])


@pytest.mark.parametrize(
    ("scenario", "waiter"),
    [
        ("uploads", "step/then/cuMemcpyAsync"),
        ("frees", "step/then/cuMemFree"),
        ("spins", "step/then"),
        ("naps", "step/then"),
    ],
)
def test_a_wait_that_is_no_sync_is_blamed_on_the_work_that_it_waited_for(tmp_path, scenario, waiter):
    report = run(tmp_path, scenario).report
    assert report["bottleneck"] == "step/model"
    assert 100 < report.stage(waiter)["passed_on_ms"] < 205
    # The kernels' 200 ms are not the copy's. If the host wakes it late, though, that time is its own.
    assert "pageable" not in advice(report) or report.stage(waiter)["total_ms"] > 1.05 * 200


@pytest.mark.parametrize(("scenario", "waiter"), [("small_uploads", "/cuMemcpyAsync"), ("works", "")])
def test_an_upload_that_returns_at_once_and_work_between_queries_are_no_waits(tmp_path, scenario, waiter):
    report = run(tmp_path, scenario).report
    assert report.stage(f"step/then{waiter}")["passed_on_ms"] < 0.3 * report.stage("step")["total_ms"]
    sync = report.stage("step/end/cuStreamSynchronize")
    assert scenario == "works" or report.stage("step/model")["awaited_ms"] > 0.9 * sync["total_ms"]


@pytest.mark.parametrize("mode", ["events", "cupti"])
def test_eight_starved_gpus_are_each_judged_by_their_own_busy_time(tmp_path, mode):
    report = run(tmp_path, "eight_gpus", cuda=mode).report
    assert "GPU-bound" not in advice(report) and "starved" in advice(report)
    assert [row["busy_ms"] for row in report["cuda"]["devices"]] == approx([40] * 8, rel=0.1)


def test_gpu_bound_processes_stay_so_when_they_are_merged(tmp_path):
    for _ in range(2):
        run(tmp_path, "saturated")
    assert "GPU-bound" in mip("report", *tmp_path.glob("mip-*.json")).stdout


@pytest.mark.parametrize("mode", ["events", "cupti"])
def test_overlapping_streams_count_once_and_collectives_apart(tmp_path, mode):
    report = run(tmp_path, "collectives", cuda=mode).report
    (device,) = report["cuda"]["devices"]
    assert (report["cuda"]["gpu_ms"], device["busy_ms"]) == approx((420, 300), rel=0.1)
    assert device["collective_ms"] == approx(240, rel=0.2)
    assert "GPU-bound" not in advice(report) and "collectives" in advice(report)


@pytest.mark.parametrize("mode", ["events", "cupti"])
def test_an_idle_gap_goes_to_the_host_stages_that_filled_it(tmp_path, mode):
    recording = run(tmp_path, "gaps", cuda=mode)
    idle = {path: row["gpu_idle_ms"] for path, row in by_path(recording.report).items()}
    late = idle.get("step/overlapped", 0)  # if the machine kept it waiting
    found = [idle["step/schedule"], idle["step"], idle["step/sample"] + late]
    assert found == approx([float(ms) for ms in recording.stdout.split()], rel=0.1, abs=5)
    assert late < 0.2 * idle["step/sample"] and idle["step/wait"] < 0.2 * idle["step/sample"]
    assert recording.report["cuda"]["gpu_idle_ms"] == approx(sum(idle.values()))


@pytest.mark.parametrize("last", ["waits", "ends"])
def test_a_killed_program_keeps_its_records_and_says_what_it_lacks(tmp_path, last):
    variables = environment(tmp_path, "", cuda="cupti", interval=0.05, LD_LIBRARY_PATH=cupti_folder())
    with subprocess.Popen([linked("contracts.c"), "killed"], env=variables, stdin=subprocess.PIPE) as program:

        def have(name, key, count):
            found = [kernels(report) for report in reports_in(tmp_path) if report["cuda"]]
            return found and found[0].get(name, {}).get(key) == count

        try:
            wait_until(lambda: have("gemm", "timed", 100), 10)
            os.write(program.stdin.fileno(), last.encode())
            wait_until(lambda: have("relu", "launches" if last == "waits" else "timed", 1), 10)
        finally:
            program.terminate()
    (report,) = ended_reports(tmp_path)
    assert report.stage("request")["gpu_ms"] == 50
    assert any("records of 1 of its launches" in note for note in report["notes"]) == (last == "waits")


@pytest.mark.parametrize("scenario", ["quiet_thread", "stuck_thread"])
def test_a_quiet_threads_kernels_count_once(tmp_path, scenario):
    report = run(tmp_path, scenario, cuda="cupti", buffer=128).report
    assert (kernels(report)["relu"]["launches"], report["cuda"]["unattributed"]) == (10, 0)
    assert kernels(report)["relu"]["total_ms"] == 100 or scenario == "stuck_thread"


def test_the_time_of_a_graphs_launch_call_is_not_gpu_time(tmp_path):
    (graph,) = run_workload(tmp_path, "graphs", MIPTEST_GRAPH_CALL_US=400).report["cuda"]["graphs"]
    assert graph["mean_ms"] == approx(0.5, rel=0.1)


@pytest.mark.parametrize(("flags", "note"), [((13000, "-DBARE"), "13000"), ((12060,), "12060")])
def test_cupti_is_not_called_beside_a_driver_that_does_not_suit_it(tmp_path, flags, note):
    package = cupti_folder() / "libcupti.so.13"
    settings = {"LD_LIBRARY_PATH": loader_path(*flags), "PACKAGE": package}
    report = run(tmp_path, "with_package", cuda="cupti", **settings).report
    assert report["cuda"]["timing"] == "events"
    assert f"does not suit the driver, of version {note}" in report.notes[0]


@pytest.mark.parametrize("folder", ["cu13", "cuda_cupti"])
def test_cupti_is_found_where_pip_keeps_it(tmp_path, folder):
    libraries = tmp_path / "site-packages/nvidia" / folder / "lib"
    libraries.mkdir(parents=True)
    shutil.copy(cupti_folder() / "libcupti.so.13", libraries)
    plugin = build(PROGRAMS / "plugin_host.c", "-DNUMBER=1", name="libcudnn.so")
    package = shutil.copy(plugin, tmp_path / "site-packages/_cupy.so")
    report = run(tmp_path, "with_package", cuda="cupti", LD_LIBRARY_PATH="", PACKAGE=package).report
    assert (report["cuda"]["timing"], report["cuda"]["gpu_ms"]) == ("cupti", 40)


def test_released_memory_counts_until_it_is_unmapped(tmp_path):
    assert run(tmp_path, "mapped_pool").report["cuda"]["peak_bytes"] == 30 << 28


def test_the_events_of_a_context_that_ended_unseen_are_left_alone(tmp_path):
    assert kernels(run(tmp_path, "unseen_end").report)["gemm"]["total_ms"] == approx(45, rel=0.05)


def test_only_the_last_release_ends_a_primary_context(tmp_path):
    assert kernels(run(tmp_path, "early_release").report)["gemm"]["total_ms"] == approx(200, rel=0.05)


def test_small_graphs_are_sampled(tmp_path):
    recording = run(tmp_path, "small_graphs")
    assert int(recording.stdout) < 0.15 * 2 * 6400
    assert by_path(recording.report)["step"]["gpu_ms"] == approx(640, rel=0.05)


def test_a_green_contexts_stream_is_timed_on_cuda_12(tmp_path):
    report = run(tmp_path, "green_stream", LD_LIBRARY_PATH=loader_path(12060)).report
    assert report["cuda"]["gpu_ms"] == approx(40, rel=0.05)


def test_a_librarys_kernel_is_not_taken_for_a_function(tmp_path):
    assert set(kernels(run(tmp_path, "library_kernels").report)) == {"named", "listed"}


def test_the_captures_and_copies_of_cuda_13_5_are_seen(tmp_path):
    program = build(PROGRAMS / "contracts.c", driver(13050), f"-Wl,-rpath,{driver(13050).parent}")
    cuda = record(tmp_path, [program, "newer_functions"], "").report["cuda"]
    assert [cuda[key] for key in ("launches", "captured_launches", "pageable_bytes")] == [1, 5, 64]
