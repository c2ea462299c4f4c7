"""What `mip compile` writes: where it goes, and what --redact keeps out of it."""

import json
import os
import time

import pytest
from harness import mip
from torch_logs import artifact, compiled, every_kind, record, save, shared_log, summary_of

SECRET = "hunter2swordfish"


def all_output(log, folder, *flags):
    """Every format's output and messages, with the names of the files."""
    folder.mkdir()
    outputs = {}
    for form in ([], ["--json"], ["--jsonl"], ["-o", "page.html"], ["-o", "tables.md"], ["-o", "files/"]):
        done = mip("compile", log, *flags, *form, cwd=folder)
        outputs[" ".join(form)] = done.stdout + done.stderr
    return outputs | {str(path): f"{path} {path.read_text()}" for path in folder.rglob("*") if path.is_file()}


def test_redaction_leaves_no_secret_of_any_kind_of_record(tmp_path):
    log = save(tmp_path / "logs" / SECRET / f"{SECRET}.log", every_kind(SECRET))
    plain = all_output(log, tmp_path / "plain")
    assert all(SECRET in plain[name] for name in ("", "--json", "--jsonl", str(tmp_path / "plain/page.html")))
    redacted = all_output(log, tmp_path / "redacted", "--redact")
    assert len(redacted) == len(plain)
    assert [name for name, text in redacted.items() if SECRET in text] == []


@pytest.mark.parametrize("name", ["graph_break", "cache_hit_miss", "comp_metrics", "rank0_collectives"])
def test_redaction_keeps_ids_counts_and_times(name):
    def numbers(value):
        if isinstance(value, dict):
            kept = ("id", "status", "cache", "type")
            return {
                key: item if key in kept else numbers(item)
                for key, item in value.items()
                if key != "redacted"
            }
        return (
            [numbers(item) for item in value]
            if isinstance(value, list)
            else None
            if isinstance(value, str)
            else value
        )

    assert numbers(summary_of(shared_log(name), "--redact")) == numbers(summary_of(shared_log(name)))
    records = mip("compile", shared_log(name), "--redact", "--jsonl").stdout
    assert [word for word in (".py", "/srv", "/data", "GraphModule", "L['") if word in records] == []


def test_writing_a_report_prints_its_path_and_says_that_it_holds_source(tmp_path):
    log, page = save(tmp_path / "a.log", compiled()), tmp_path / "report.html"
    done = mip("compile", log, "-o", page)
    assert done.stdout == f"{page}\n"
    assert "contains the model's source" in done.stderr
    assert mip("compile", log, "-o", page, "--redact").stderr == ""


def test_a_browser_opens_only_when_asked(tmp_path):
    opener = save(tmp_path / "bin/xdg-open", f'#!/bin/sh\necho "$1" >> {tmp_path}/opened\n')
    opener.chmod(0o755)
    log, environment = save(tmp_path / "a.log", compiled()), os.environ | {"PATH": str(opener.parent)}
    mip("compile", log, "-o", "quiet.html", env=environment, cwd=tmp_path)
    mip("compile", log, "-o", "asked.html", "--open", env=environment, cwd=tmp_path)
    while not (tmp_path / "opened").exists() or not (tmp_path / "opened").read_text():
        time.sleep(0.01)
    assert (tmp_path / "opened").read_text() == f"{tmp_path}/asked.html\n"


def test_names_from_a_log_never_become_a_path_outside_the_folder(tmp_path):
    names = ["../../escaped", f"{tmp_path}/absolute", "..", "", "-rf", "a\nb", "x" * 5000, "分词"]
    log = "".join(
        artifact(name, "text")
        + record(name, {}, "text")
        + record("dump_file", {"name": name, "filename": name}, "text")
        for name in names
    )
    mip("compile", save(tmp_path / "a.log", log), "-o", f"{tmp_path}/deep/out/")
    folder = tmp_path / "deep/out/-_0_0_0"
    assert [path.read_text() for path in folder.iterdir()] == ["text"] * 3 * len(names)
    assert not any(path.name.startswith((".", "-")) for path in folder.iterdir())
    elsewhere = sorted(path.name for path in tmp_path.rglob("*") if path.is_file() and path.parent != folder)
    assert elsewhere == ["a.log", "artifacts.json", "chromium_events.json", "index.html", "summary.json"]


def test_a_folder_that_holds_anything_is_left_alone(tmp_path):
    log = save(tmp_path / "a.log", compiled())
    assert "not empty" in mip("compile", log, "-o", tmp_path, status=1).stderr
    assert os.listdir(tmp_path) == ["a.log"]


def test_each_rank_has_its_own_folder_and_track(tmp_path):
    for rank in (0, 1):
        event = record(
            "chromium_event", {}, {"name": "dynamo", "ph": "B", "ts": 1798201444376027.2, "pid": 0}
        )
        save(
            tmp_path / f"logs/dedicated_log_torch_trace_rank_{rank}_x.log", compiled(f"f{rank}", inside=event)
        )
    mip("compile", tmp_path / "logs", "-o", f"{tmp_path}/out/")
    events = json.loads((tmp_path / "out/chromium_events.json").read_text())
    assert [(event["pid"], event["ts"]) for event in events] == [
        (0, 1798201444376027.2),
        (1, 1798201444376027.2),
    ]
    (graph,) = tmp_path.glob("out/rank_1/-_0_0_0/dynamo_output_graph_*.txt")
    assert graph.read_text() == "def f1(x):\n\n    return x + 1"


def test_a_log_cannot_steer_the_terminal(tmp_path):
    done = mip("compile", save(tmp_path / "a.log", every_kind("\x1b[2Jcleared")))
    assert "cleared" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
