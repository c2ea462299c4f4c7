"""A real vLLM with no setting, against its own replies and metrics."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from harness import mip
from outputs import outputs_with
from recorder import ended_reports, environment, wait_until
from vllm_server import starting
from web import requests_of, routes_of

pytestmark = pytest.mark.timeout(900)

SECRET = "hunter2"
# Eight blocks of 128 tokens. Four prompts fit, but not once they have grown.
OPTIONS = ["--max-num-seqs=4", "--num-gpu-blocks-override=9", "--max-num-batched-tokens=128"]
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
STORY = f"The password is {SECRET}. " + "It rained all day. " * 30


def one_by_one(server):
    chat = {"messages": [{"role": "user", "content": f"Spell {SECRET}."}], "max_tokens": 6}
    return [
        server.post(f"/v1/completions?key={SECRET}", {"Cookie": SECRET}, prompt=STORY, max_tokens=8),
        server.post("/v1/completions", {"X-Request-Id": "cached"}, prompt=STORY, max_tokens=4, **STREAM),
        server.post("/v1/chat/completions", **chat),
        server.post("/v1/chat/completions", **chat, **STREAM),
    ]


def all_at_once(server):
    def complete(number):
        return server.post("/v1/completions", prompt=[100 + number] * 245, max_tokens=24, **STREAM)

    with ThreadPoolExecutor(6) as clients:
        return list(clients.map(complete, range(6)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, elsewhere = tmp_path_factory.mktemp("vllm"), tmp_path_factory.mktemp("plain")
    variables = environment(folder, prometheus=folder / "all.prom")
    with starting(folder, variables, *OPTIONS, "--enable-prompt-tokens-details") as server:
        with starting(elsewhere, dict(os.environ), *OPTIONS) as other:
            other.wait_until_ready()
            plain = one_by_one(other)
        server.wait_until_ready()
        mip("ctl", server.pid, "reset")
        polling_ms = -server.cpu_ms_of_threads("gloo_tcp_loop")
        single, crowd = one_by_one(server), all_at_once(server)
        metrics = server.metrics()
        several = server.post(
            "/v1/completions", prompt=["One", "Two and three"], n=2, max_tokens=3, temperature=1
        )
        body = json.dumps({"model": "m", "prompt": "Go on", "max_tokens": 900, "ignore_eos": True} | STREAM)
        server.leave_early("/v1/completions", body, Content_Type="application/json", X_Request_Id="left")
        wait_until(lambda: server.metrics()["vllm:num_requests_running"] == 0)
        last = server.post("/v1/completions", prompt="End", max_tokens=1)
        polling_ms += server.cpu_ms_of_threads("gloo_tcp_loop")
        mip("top", server.pid, "--window", 0.1, "-o", folder / "top.txt")
    reports = ended_reports(folder, 3)
    (front,) = [report for report in reports if report.get("requests")]
    return SimpleNamespace(**locals(), requests=requests_of(front))


def test_its_output_is_unchanged(run):
    def texts(replies):
        choices = [choice for reply in replies for choice in reply["choices"]]
        return "".join(
            c.get("text") or (c.get("message") or c.get("delta", {})).get("content") or "" for c in choices
        )

    assert texts(run.single) == texts(run.plain) != ""
    notes = [note for report in run.reports for note in report.notes]
    assert [note for note in notes if "reset" not in note and "signal 9" not in note] == []  # vLLM's own kill


def test_ids_and_tokens_are_exact(run):
    for reply in [*run.single, *run.crowd, run.last]:
        request, usage = run.requests[reply["id"]], reply["usage"]
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
        found = [request[key] or 0 for key in ("prompt_tokens", "cached_tokens", "output_tokens", "status")]
        assert found == [usage["prompt_tokens"], cached, usage["completion_tokens"], 200]
    assert run.requests["cmpl-cached"]["cached_tokens"] == 128
    assert run.requests[run.several["id"]]["output_tokens"] == run.several["usage"]["completion_tokens"] == 12


@pytest.mark.parametrize("phase", ["queue", "prefill", "decode"])
def test_phases_agree_with_its_own_metrics(run, phase):
    ms = sum(run.requests[reply["id"]][f"{phase}_ms"] for reply in [*run.single, *run.crowd])
    assert ms / 1000 == pytest.approx(run.metrics[f"vllm:request_{phase}_time_seconds_sum"], rel=0.1)


def test_preemptions_equal_its_count(run):
    count = sum(request["preemptions"] or 0 for request in run.requests.values())
    assert count == run.metrics["vllm:num_preemptions_total"] > 0


def test_a_client_that_leaves_cancels_its_request(run):
    route = routes_of(run.front)["POST /v1/completions"]
    assert (route["count"], route["cancelled"], route["errors"], route["open"]) == (11, 1, 0, 0)
    assert run.requests["cmpl-left"]["output_tokens"] < 900


def test_a_request_s_time_leads_to_the_worker_s_operators(run):
    request = run.requests[run.single[0]["id"]]
    assert request["where"].startswith("execute_model")
    assert "execute_model/mul_mat" in [row["path"] for row in request["stages"][:3]]
    (worker,) = [report for report in run.reports if report["process"]["role"] == "VLLM::Worker"]
    assert all(
        worker.total(label) for label in ("mul_mat", "attention", "cache_keys", "rotary", "silu", "sample")
    )


def test_a_handler_s_await_of_the_engine_is_no_io(run):
    stages = [stage for report in run.reports for stage in report["stages"]]
    awaiting = max(
        (s for s in stages if s["path"].startswith("POST")), key=lambda s: sum(s["causes"].values())
    )
    assert max(awaiting["causes"], key=awaiting["causes"].get) == "peer"


def test_a_spin_for_a_message_is_no_computing(run):
    spins = [
        stage for report in run.reports for stage in report["stages"] if stage["label"] == "spin.receive"
    ]
    assert len(spins) >= 2
    assert {max(stage["causes"], key=stage["causes"].get) for stage in spins} == {"peer"}


def test_the_advice_is_about_requests_and_not_about_calls_of_different_sizes(run):
    advice = json.loads(mip("report", "--json", run.folder).stdout)["suggestions"]
    assert any("KV cache" in sentence for sentence in advice)
    assert not any(words in sentence for sentence in advice for words in ("I/O", "more slots", "of a pool"))


def test_stages_cover_its_cpu_time(run):
    """But for Gloo's idle threads, which poll on a timer: their share grows with the load on the host."""
    report = json.loads(mip("report", "--json", run.folder).stdout)
    assert report["cpu_inside_ms"] >= 0.9 * (report["cpu_ms"] - run.polling_ms)


def test_no_secret_is_in_any_output(run):
    assert outputs_with(run.folder, SECRET, "POST /v1/chat/completions") == []
