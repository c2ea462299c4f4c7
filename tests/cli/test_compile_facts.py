"""`mip compile` against what tlparse and an independent script read from the same logs."""

import collections
import json
import re

import pytest
from harness import mip, shared
from torch_logs import artifact, compiled, interned, record, records_of, save, shared_log, summary_of

LOGS = [
    "comp_metrics",
    "comp_failure",
    "cache_hit_miss",
    "rank0_collectives",
    "graph_break",
    "inductor_clean",
]


def expected(name):
    return json.loads(shared(f"data/torch-trace/{name}.expected.json").read_text())


@pytest.mark.parametrize("name", LOGS)
def test_compiles_agree_with_the_expected_files(name):
    facts, summary = expected(name)["own_parse"], summary_of(shared_log(name), "--strict")
    broken = {row["id"] for row in facts["graph_breaks"]}
    assert len(summary["compiles"]) == len(facts["compiles"])
    for ours, theirs in zip(summary["compiles"], facts["compiles"], strict=True):
        assert (ours["id"], ours["last_attempt"]) == (theirs["id_without_attempt"], theirs["id"])
        assert ours["status"] == ("break" if ours["id"] in broken else theirs["status"])
        assert ours["function"] == theirs["co_name"]
        assert (ours["ops"], ours["guards"]) == (theirs["graph_op_count"], theirs["guard_count"])
        assert ours["restarts"] == len(theirs["restart_reasons"])
        seconds = theirs["entire_frame_compile_time_s"] or theirs["dynamo_cumulative_compile_time_us"] / 1e6
        assert ours["seconds"] == pytest.approx(seconds)
    failures = [(row["fail_type"], row["fail_reason"]) for row in facts["compiles"] if row["fail_type"]]
    assert [(row["type"], row["reason"]) for row in summary["failures"]] == failures
    assert summary["seconds"] == pytest.approx(facts["total_compile_s"], abs=1e-6)
    assert sum(phase["seconds"] for phase in summary["phases"]) == pytest.approx(summary["seconds"])
    for cache in summary["caches"]:
        counts = [
            facts["artifact_names"].get(f"{cache['cache']}_cache_{end}", 0)
            for end in ("hit", "miss", "bypass")
        ]
        assert [cache["hits"], cache["misses"], cache["bypasses"]] == counts


@pytest.mark.parametrize("name", LOGS)
def test_jsonl_has_every_record(name):
    facts, records = expected(name)["own_parse"], records_of(shared_log(name))
    assert collections.Counter(row["kind"] for row in records) == facts["kinds"]
    assert (
        collections.Counter(row["name"] for row in records if row["kind"] == "artifact")
        == facts["artifact_names"]
    )
    assert sum(row["payload"] is not None for row in records) == facts["payloads"]
    assert sorted({row["rank"] for row in records} - {None}) == facts["ranks"]


@pytest.mark.parametrize("name", LOGS)
def test_the_folder_has_the_artifacts_and_events_that_tlparse_writes(name, tmp_path):
    def stem(file):
        return re.sub(r"_\d+\.\w+$", "", file.split("/")[-1])

    theirs = expected(name)["tlparse"]
    mip("compile", shared_log(name), "-o", f"{tmp_path}/")
    ours = collections.defaultdict(list)
    for row in json.loads((tmp_path / "artifacts.json").read_text()):
        assert (tmp_path / row["file"]).is_file()
        ours[row["id"]].append(stem(row["file"]))
    assert ours == {id: [stem(file) for file in files] for id, files in theirs["artifacts"].items() if files}
    assert len(json.loads((tmp_path / "chromium_events.json").read_text())) == theirs["chromium_events"]


def test_a_data_dependent_branch_is_a_break_with_its_source_line():
    summary = summary_of(shared_log("graph_break"))
    places = [row["where"] for row in expected("graph_break")["own_parse"]["graph_breaks"]]
    assert [row["where"] for row in summary["graph_breaks"]] == places
    printed, branch = summary["graph_breaks"]
    assert (printed["source"], printed["reason"]) == ('print("halfway")', "Failed to trace builtin operator")
    assert (branch["reason"], branch["compiles"]) == ("Data-dependent branching", ["[1/0]"])
    assert branch["source"].startswith("if ")


def test_the_terminal_leads_with_what_to_fix():
    text = mip("compile", shared_log("graph_break")).stdout
    assert text.startswith("4 compiles took 707 ms. To fix: 2 graph breaks, 1 failure.")
    places = [
        text.index(f"\n{title}\n") for title in ("Graph breaks", "Failures", "Time per phase", "Compiles")
    ]
    assert places == sorted(places)


def test_recompiles_add_up_by_function_from_bare_and_listed_reasons(tmp_path):
    log = (
        compiled(seconds=5)
        + artifact("recompile_reasons", "0/0: n == 1    # f(n)  # m.py:4 in f", id=(0, 1))
        + compiled(seconds=2, id=(0, 1))
        + artifact("recompile_reasons", ["0/1: n == 2", "0/0: n == 1"], id=(0, 2))
        + compiled(seconds=3, id=(0, 2))
    )
    summary = summary_of(save(tmp_path / "a.log", log))
    (row,) = summary["recompiles"]
    assert (row["function"], row["count"], row["seconds"], row["guard"]) == ("forward", 2, 5, "n == 2")
    assert summary["compiles"][1]["failed_guards"] == [
        {"against": "[0/0]", "guard": "n == 1", "origin": "f(n)  # m.py:4 in f"}
    ]
    assert [guard["against"] for guard in summary["compiles"][2]["failed_guards"]] == ["[0/1]", "[0/0]"]


def test_backward_and_run_time_work_belongs_to_its_compile(tmp_path):
    log = (
        compiled(seconds=4, metrics={"backend_compile_time_s": 3, "inductor_compile_time_s": 2.5})
        + record("bwd_compilation_metrics", {"backward_cumulative_compile_time_us": 2e6, "fail_type": "Boom"})
        + record("compilation_metrics_runtime", {"runtime_cudagraphify_time_us": 5e5})
        + record("compilation_metrics", {"is_runtime": True, "runtime_cudagraphify_time_us": 25e4})
    )
    summary = summary_of(save(tmp_path / "a.log", log))
    assert [row["status"] for row in summary["compiles"]] == ["ok"]
    assert [row["seconds"] for row in summary["phases"]] == [1, 0.5, 2.5, 2, 0.75]
    assert [(row["type"], row["pass"]) for row in summary["failures"]] == [("Boom", "backward")]


def test_jsonl_resolves_stacks_and_keeps_unknown_kinds(tmp_path):
    stack = [{"line": 1, "name": "f", "filename": 0}, {"line": 2, "name": "g", "filename": -1}]
    log = interned("/srv/a.py") + record(
        "novel", {"user_stack": stack}, "a\r\n\n\tb", id=None, stack=stack, new=1
    )
    _, novel = records_of(save(tmp_path / "a.log", log), "--strict")
    assert (novel["kind"], novel["id"], novel["payload"], novel["extra"]) == (
        "novel",
        "[-/-]",
        "a\r\n\n\tb",
        {"new": 1},
    )
    for resolved in (novel["stack"], novel["metadata"]["user_stack"]):
        assert [frame["filename"] for frame in resolved] == ["/srv/a.py", None]


def test_the_odd_rank_out_is_named_with_its_first_difference(tmp_path):
    for rank in range(4):
        order = ["gather", "reduce"] if rank == 0 else ["reduce", "gather"]
        inside = artifact("inductor_collective_schedule", ["scatter", *order], rank=rank)
        inside += artifact("fx_graph_cache_hit" if rank == 3 else "fx_graph_cache_miss", "{}", rank=rank)
        extra = compiled(id=(1, 0), rank=rank) if rank in (1, 2) else ""
        save(
            tmp_path / f"dedicated_log_torch_trace_rank_{rank}_x.log",
            compiled(inside=inside, rank=rank) + extra,
        )
    summary = summary_of(tmp_path)
    assert [
        (row["aspect"], row["ranks"], row["position"], row["has"]) for row in summary["rank_differences"]
    ] == [
        ("compile ids", "1, 2", 2, "[1/0]"),
        ("cache use", "3", 1, "fx_graph_cache_hit in [0/0]"),
        ("collective order", "0", 2, "gather in [0/0]"),
    ]
    assert [row["seconds"] for row in summary["ranks"]] == [1, 2, 2, 1]


def test_tables_can_be_picked_like_any_other_command_s():
    done = mip(
        "compile", shared_log("graph_break"), "--table=compiles", "--sort=seconds", "--top=1", "--json"
    )
    assert [row["function"] for row in json.loads(done.stdout)["compiles"]] == ["step"]


def test_long_integers_keep_every_digit(tmp_path):
    body = {'a"1': "-2\\", "small": [-1.5e-7, 3], "ns": 1798203741928603611, "below": -(2**70) - 1}
    (row,) = records_of(save(tmp_path / "a.log", record("novel", body)))
    assert row["metadata"] == body


def test_a_branch_before_any_operator_is_still_a_break(tmp_path):
    branch = artifact(
        "dynamo_graph_break_reason", "Graph break in user code at m.py:2\nGraph Break Reason: if"
    )
    log = compiled(inside=branch, metrics={"graph_op_count": 0}) + compiled(
        id=(1, 0), metrics={"graph_op_count": 0}
    )
    assert [row["status"] for row in summary_of(save(tmp_path / "a.log", log))["compiles"]] == [
        "break",
        "empty",
    ]
