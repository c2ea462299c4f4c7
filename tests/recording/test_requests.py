"""Requests that a script marks with mip.h, against the script's own clock."""

import itertools
import json
import re
import subprocess
from collections import Counter

import pytest
from harness import mip
from recorder import (
    build,
    collector_of,
    environment,
    memory_mib,
    record,
    recording_of,
    reports_in,
    wait_until,
)
from reports import bucket_floor, save
from reports import report as report_of
from reports import route as route_of
from scripted import Script, stalled_stream


def by_id(report):
    return {row["id"]: row for row in report["requests"]["requests"]}


def advice_of(report):
    return " ".join(report["suggestions"])


def test_a_request_s_time_in_many_short_calls_is_that_of_their_stage(tmp_path):
    """And not that of the moments between them."""
    script = Script()
    for number in range(600):
        script.begin(number)
        script.add("stage", "forward")
        for _ in range(30):
            for line in ("stage", "operator"), ("spin", 0.06), ("leave",), ("spin", 0.025):
                script.add(*line)
        script.add("leave")
        script.end(number)
    report = script.run(tmp_path)
    (route,) = report["requests"]["routes"]
    told = {row["path"]: sum(row["causes"].values()) for row in route["stages"]}
    for path in "forward", "forward/operator":
        assert told[path] == pytest.approx(report.stage(path)["self_ms"], rel=0.02)


def test_phases_and_tokens_are_those_of_the_script(tmp_path):
    script = Script()
    script.enqueue("ahead", 4)
    queued = script.enqueue("it", 30)
    script.mark("it", "cached", 10)
    ahead = script.step(30, ahead=4)
    script.end("ahead")
    prefill = script.step(20, it=20)
    script.step(2, it=1)
    gap = script.step(200, it=1)
    script.mark("it", "finished")
    script.add("sleep", 10)
    end = script.end("it", 201)
    report = script.run(tmp_path)
    row = by_id(report)["it"]
    assert row["ms"] == script.between(queued - 3, end)
    assert row["queue_ms"] == script.between(queued, prefill[0])
    assert row["prefill_ms"] == script.between(prefill[0], prefill[1] + 2)
    assert row["ttft_ms"] == script.between(queued - 3, prefill[1] + 2)
    assert row["decode_ms"] == script.between(prefill[1] + 2, gap[1] + 2)
    assert (row["longest_gap_ms"], row["gap_after_token"]) == (script.between(gap[0] - 2, gap[1] + 2), 2)
    assert [row[f"{kind}_tokens"] for kind in ("prompt", "cached", "output")] == [30, 10, 3]
    assert (row["status"], row["outcome"], row["preemptions"]) == (201, "ok", 0)
    assert [(other["id"], other["phase"], other["tokens"]) for other in row["behind"]][0] == (
        "ahead",
        "prefill",
        4,
    )
    assert row["behind"][0]["ms"] >= script.between(*ahead).least - 0.1
    phases = [bar["phase"] for bar in row["phases"]]
    assert phases[-4:] == ["queue", "prefill", "decode", "wait"]
    for parts in row["causes"].values(), [bar["ms"] for bar in row["phases"]]:
        assert sum(parts) == pytest.approx(row["ms"], rel=1e-3)
    assert row["causes"]["unknown"] >= 10
    assert row["where"] == "forward"


def test_a_stall_names_the_prefill_which_is_itself_no_outlier(tmp_path):
    script = stalled_stream()
    report = script.run(tmp_path)
    victim, long = by_id(report)["victim"], by_id(report)["long"]
    assert (victim["is_outlier"], victim["cause"], victim["preemptions"]) == (True, "queue", 1)
    assert not long["is_outlier"]
    stall = script.between(*script.stall)
    assert 0.9 * stall.least < victim["waits"]["prefill"] <= stall.most
    assert victim["waits"]["preempted"] >= 30
    story = " ".join(mip("requests", "--id", "victim", cwd=tmp_path).stdout.split())
    assert re.match(
        r"Request victim took .*, against a usual .*: .* between tokens 2 and 3, "
        r"behind the 1,900-token prefill of long",
        story,
    )
    assert "Long prefills stall" in advice_of(report)
    assert "preempted 1 time" in advice_of(report)
    steps = {row["class"]: row["count"] for row in report["requests"]["steps"]}
    assert steps == {"prefill 1 8": 8, "decode 1 1": 19, "mixed 2 1536": 1}
    assert {row["phase"] for row in report["requests"]["slow_steps"]} == {"decode"}


@pytest.mark.parametrize("held_by", ["the queue", "a prefill", "a preemption"])
def test_an_overload_that_holds_up_every_request_does_not_become_usual(tmp_path, held_by):
    script, own = Script(), []
    for name in "abcdefg":
        script.enqueue(name, 8)
        script.begin("other", "POST /other")
        if held_by == "the queue":
            script.step(100, other=8)
        prefill = script.step(4, **{name: 8})
        if held_by == "a preemption":
            script.mark(name, "preempted")
        if held_by != "the queue":
            script.step(100, other=8)
        decode = script.step(6, **{name: 1})
        script.end(name)
        script.end("other")
        own.append((prefill, decode))
    row = by_id(script.run(tmp_path))["g"]
    longest_own_ms = max(sum(script.between(*step).most for step in steps) for steps in own)
    assert 5 <= row["usual_ms"] <= longest_own_ms + 5
    assert (row["is_outlier"], row["cause"]) == (True, "queue")


def test_each_request_has_its_own_time_by_stage_and_cause(tmp_path):
    script, lines = Script(), {}
    for name, fetch_ms, model_ms in ("waits", 300, 30), ("works", 30, 300):
        script.begin(name)
        for label, verb, ms in ("fetch", "sleep", fetch_ms), ("model", "spin", model_ms):
            lines[name, label] = script.add("stage", label), script.add(verb, ms), script.add("leave")
        script.end(name)
    rows = by_id(script.run(tmp_path))
    stages = {(name, stage["path"]): stage["causes"] for name in rows for stage in rows[name]["stages"]}
    for key, (first, _, last) in lines.items():
        assert sum(stages[key].values()) == script.between(first, last)
    assert stages["waits", "fetch"]["io"] >= 0.9 * 300
    on_a_core = stages["works", "model"]["computing"] + stages["works", "model"].get("core", 0)
    assert on_a_core >= 0.9 * 300
    assert (rows["waits"]["where"], rows["waits"]["cause"], rows["works"]["where"]) == (
        "fetch",
        "io",
        "model",
    )


def test_a_cause_is_told_of_the_deepest_stage_that_has_most_of_it(tmp_path):
    script = Script()
    script.begin("it")
    script.add("stage", "fetch")
    for label in "users", "items", "prices":
        script.add("stage", label)
        script.add("sleep", 200)
        script.add("leave")
    script.add("leave")
    script.end("it")
    script.run(tmp_path)
    story = " ".join(mip("requests", "--id", "it", cwd=tmp_path).stdout.split())
    assert re.match(r"Request it took [^:]*: [^:]* in fetch[.,]", story)


def test_a_run_of_brief_phases_is_one_row(tmp_path):
    times = [1] * 6 + [994]
    bars = [{"phase": "work", "from_ms": start, "ms": ms} for start, ms in enumerate(times)]
    request = {"id": "it", "ms": 1000, "phases": bars}
    content = report_of(requests={"routes": [route_of("a", [1000])], "requests": [request]})
    shown = mip("requests", save(tmp_path / "r.json", content), "--id=it", "--table=phases", "--json").stdout
    rows = [(row["phase"], row["from_ms"], row["ms"]) for row in json.loads(shown)["phases"]]
    assert rows == [("(6 brief ones)", 0, 6), ("work", 6, 994)]


def test_an_open_request_says_where_it_is_stuck(tmp_path):
    script = Script()
    script.enqueue("queued")
    script.begin("hung")
    script.add("stage", "fetch")
    script.add("sleep", 200)
    report = script.run(tmp_path)
    queued, hung = by_id(report).values()
    assert (queued["outcome"], queued["cause"]) == ("open", "queue")
    assert (hung["outcome"], hung["where"], hung["cause"]) == ("open", "fetch", "io")
    assert hung["stages"][0]["causes"]["io"] == pytest.approx(report.stage("fetch")["causes"]["io"], abs=1)


def batches(size, window_ms, step_ms):
    script = Script()
    for _ in range(6):
        names = "abcdefgh"[:size]
        for name in names:
            script.enqueue(name)
        script.add("sleep", window_ms)
        script.step(step_ms, **dict.fromkeys(names, 0))
        for name in names:
            script.end(name)
    return script


def test_a_batch_window_is_blamed_only_where_it_gathers_nothing_that_is_needed(tmp_path):
    lonely, full = batches(1, 30, 2).run(tmp_path / "lonely"), batches(8, 20, 20).run(tmp_path / "full")
    assert (lonely["verdict"]["cause"], lonely["requests"]["mean_batch_size"]) == ("queue", 1)
    assert "batch window costs more than it saves" in advice_of(lonely)
    assert full["requests"]["mean_batch_size"] == 8
    assert "batch window" not in advice_of(full)


def endings(count):
    script = Script()
    for number in range(count):
        script.begin("r", "GET /item/{name}")
        script.add("sleep", number % 3)
        if number % 5 == 1:
            script.mark("r", "cancelled")
        script.end("r", 500 if number % 5 == 0 else 200)
    script.begin("hung", "GET /item/{name}")
    return script


def test_routes_merge_exactly_and_keep_their_open_requests(tmp_path):
    reports = [endings(count).run(tmp_path / str(count)) for count in (10, 25)]
    merged = json.loads(mip("requests", tmp_path / "10", tmp_path / "25", "--json").stdout)
    (route,) = merged["routes"]
    assert [route[key] for key in ("count", "errors", "cancelled", "open")] == [35, 7, 7, 2]
    times = sorted(
        row["ms"] for r in reports for row in r["requests"]["requests"] if row["outcome"] != "open"
    )
    assert route["ms"]["p50"] == pytest.approx(times[17], rel=0.01)
    assert (route["ms"]["max"], route["ms"]["total"]) == (times[-1], pytest.approx(sum(times)))
    assert route["ttft_ms"] is None
    buckets = sorted(Counter(bucket_floor(round(ms * 1e6)) for ms in times).items())
    assert route["ms"]["histogram"]["buckets"] == " ".join(f"{floor}:{count}" for floor, count in buckets)
    assert "has been open for" in mip("requests", tmp_path / "10", "--id", "hung").stdout
    assert len(json.loads(mip("requests", tmp_path / "10", "--id", "r", "--json").stdout)["requests"]) == 10
    assert "Request hung " in mip("requests", tmp_path / "10", "--id", "hu").stdout
    assert "several requests" in mip("requests", tmp_path / "10", "--id", "", status=1).stderr
    assert "no request 'absent'" in mip("requests", tmp_path / "10", "--id", "absent", status=1).stderr


def test_a_reset_and_a_warm_up_leave_requests_out(tmp_path):
    script = endings(3)
    assert script.run(tmp_path / "warm", warmup=2)["requests"]["routes"][0]["count"] == 1
    script.add("reset")
    script.end("hung")
    assert list(by_id(script.run(tmp_path / "reset"))) == ["hung"]


def test_the_slowest_outlive_the_last_thousand(tmp_path):
    script = Script()
    script.begin("slow")
    script.add("sleep", 500)
    script.end("slow")
    for number in range(1500):
        script.begin(f"r{number}")
        script.end(f"r{number}")
    rows = by_id(script.run(tmp_path))
    assert {"slow", *(f"r{number}" for number in range(500, 1500))} <= set(rows)
    assert len(rows) <= 1100


def test_an_id_from_a_client_is_cut_short_and_stays_text(tmp_path):
    script = Script()
    for name in "=1+1<script>alert(1)</script>\x1b[2J\udcff", "é" * 300:
        script.begin(name)
        script.end(name)
    assert list(by_id(script.run(tmp_path))) == ["=1+1<script>alert(1)</script>\ufffd[2J\ufffd", "é" * 32]
    assert "\x1b" not in mip("requests", cwd=tmp_path).stdout
    for command in "report", "requests":
        mip(command, "-o", "page.html", cwd=tmp_path)
        assert "<script>alert" not in (tmp_path / "page.html").read_text()
    mip("requests", "--table", "requests", "-o", "table.csv", cwd=tmp_path)
    assert not re.search(r'^"?=', (tmp_path / "table.csv").read_text(), re.MULTILINE)


def test_a_run_without_requests_says_so(tmp_path):
    script = Script()
    script.step(0)
    assert "requests" not in script.run(tmp_path)
    assert "this run has no requests" in mip("requests", cwd=tmp_path, status=1).stderr


def test_a_periodic_report_has_fewer_of_the_latest_and_the_last_has_them_all(tmp_path):
    def latest():
        """How many of the last requests it has, with no gap."""
        ids = {row["id"] for report in reports_in(tmp_path) for row in report["requests"]["requests"]}
        return next(count for count in itertools.count() if f"r{1499 - count}" not in ids)

    variables = environment(tmp_path, "", interval=0.2)
    with subprocess.Popen([build("marked_requests.c")], env=variables, stdin=subprocess.PIPE) as program:
        script = Script()
        for number in range(1500):
            script.begin(f"r{number}")
            script.end(f"r{number}", 200)
        program.stdin.write("\n".join([*script.lines, ""]).encode())
        program.stdin.flush()
        assert 20 <= wait_until(latest) <= 60
    assert latest() >= 1000


@pytest.mark.slow
def test_a_wait_for_openmp_workers_has_their_cause(tmp_path):
    report = record(tmp_path, [build("team.c", "-fopenmp")], OMP_WAIT_POLICY="passive").report
    (route,) = report["requests"]["routes"]
    assert route["causes"]["io"] > 2 * route["causes"].get("peer", 0)


def collector_mib(pid):
    return memory_mib(collector_of(recording_of(pid)), "RssAnon")


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_million_requests_take_bounded_memory(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sizes = []
    with subprocess.Popen([build("marked_requests.c")], env=environment(tmp_path, ""), **pipes) as program:
        for _ in range(2):
            print("flood\t500000", file=program.stdin, flush=True)
            program.stdout.readline()
            sizes.append(collector_mib(program.pid))
    print("MiB:", sizes)
    assert sizes[1] < min(1.15 * sizes[0], 64)
    (report,) = reports_in(tmp_path)
    (route,) = report["requests"]["routes"]
    assert (route["count"], route["open"], route["output_tokens"]) == (750_000, 250_000, 750_000)
    assert [limit["name"] for limit in report["limits"]] == ["open_requests"]
    assert len(report["requests"]["requests"]) <= 1120
