"""ASGI and WSGI applications with no setting."""

import os
import subprocess
import sys
import time

import pytest
import pythons
from harness import ROOT, mip
from outputs import outputs_with
from recorder import environment, reports_in, wait_until
from web import report_with_requests, requests_of, routes_of, serving

PROGRAMS = ROOT / "tests/real/programs"
SECRET = "hunter2"
STACKS = {
    "fastapi_app uvicorn asyncio": "/item/{name}",
    "fastapi_app uvicorn uvloop": "/item/{name}",
    "django_asgi_app uvicorn asyncio": "/item/<name>",
    "django_wsgi_app gunicorn sync": "/item/<name>",
    "flask_app gunicorn gthread": "/item/<name>",
    "flask_app gunicorn gevent": "/item/<name>",
}


def serve(stack, variables, python=sys.executable):
    return serving([python, "web_apps.py", *stack.split()], variables, cwd=PROGRAMS)


def visit(client, stack):
    paths = ["/item/a", "/refuse", "/crash", "/stream", f"/{SECRET}"]
    answers = [client.ask(path, X_Request_Id=path[:3]) for path in paths]
    answers.append(client.ask(f"/item/{SECRET}?key={SECRET}", SECRET, Authorization=SECRET, Cookie=SECRET))
    escape = "\x1b[" if "uvicorn" in stack else "\x9b"  # gunicorn refuses the first
    answers.append(client.ask("/item/b", X_Request_Id=f"<b>{escape}2J" + "x" * 500))
    return answers


def has_ended(report, route):
    return report.get("requests") and routes_of(report).get(route, {}).get("count")


@pytest.mark.parametrize("stack", STACKS)
def test_requests_go_by_their_routes_and_nothing_private_is_kept(tmp_path, stack):
    with serve(stack, os.environ) as client:
        plain = visit(client, stack)
    (metrics := tmp_path / "live/all.prom").parent.mkdir()
    with serve(stack, environment(tmp_path, trace=1, interval=0.1, prometheus=metrics)) as client:
        assert visit(client, stack) == plain
        client.leave_early("/endless")
        wait_until(lambda: any(has_ended(report, "GET /endless") for report in reports_in(tmp_path)))
        client.ask("/item/c")
        wait_until(lambda: metrics.exists() and "GET /endless" in metrics.read_text())
        (tmp_path / "kept.prom").write_text(metrics.read_text())  # a worker's figures leave with it
        mip("top", client.pid, "--window", 0.1, "-o", tmp_path / "top.txt")
    report, item = report_with_requests(tmp_path), STACKS[stack]
    figures = {name: (r["count"], r["errors"], r["cancelled"]) for name, r in routes_of(report).items()}
    assert figures == {
        f"GET {item}": (3, 0, 0),
        f"POST {item}": (1, 0, 0),
        "GET /refuse": (1, 1, 0),
        "GET /crash": (1, 1, 0),
        "GET /stream": (1, 0, 0),
        "GET /endless": (1, 0, 1),
        "GET (no route)": (1, 1, 0),
    }
    requests = requests_of(report)
    assert [requests[name]["status"] for name in ("/it", "/re", "/cr", "/st")] == [s for s, _ in plain[:4]]
    assert requests["/st"]["ms"] >= 90  # to its last byte
    assert max(map(len, requests)) <= 64
    assert report.total(f"GET {item}") == 3

    assert list(tmp_path.glob("*.gz"))
    assert outputs_with(tmp_path, SECRET, "GET /stream") == []
    shown = "".join(mip(command, tmp_path).stdout for command in ("report", "requests"))
    assert "\x1b" not in shown and "\x9b" not in shown


def test_the_first_request_waits_for_no_code_of_mip_s_to_compile(tmp_path):
    script = """
import asyncio, sys, uvicorn
async def app(scope, receive, send):
    await send({"type": "http.response.body"})
async def send(message):
    pass
async def main():
    config = uvicorn.Config(app)
    config.load()
    sys.addaudithook(lambda event, arguments: event == "compile" and print(arguments[1]))
    await config.loaded_app({"type": "http", "method": "GET", "headers": [], "client": None}, None, send)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], env=environment(tmp_path), capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert routes_of(report_with_requests(tmp_path))["GET /*"]["count"] == 1


def test_a_route_has_the_prefixes_of_its_routers_and_mounts(tmp_path):
    with serve("fastapi_app uvicorn asyncio", environment(tmp_path)) as client:
        assert [client.ask(path)[0] for path in ("/v2/user/7", "/inner/home")] == [200, 200]
    assert set(routes_of(report_with_requests(tmp_path))) == {
        "GET /v2/user/{number:int}",
        "GET /inner/{page}",
    }


@pytest.mark.parametrize(
    "stack", ["bare_asgi_app uvicorn asyncio", "bare_wsgi_app gunicorn sync", "bare_wsgi_app wsgiref -"]
)
def test_an_application_of_no_framework_has_one_route(tmp_path, stack):
    with serve(stack, environment(tmp_path)) as client:
        assert client.ask(f"/{SECRET}") == (201, b"bare")
        time.sleep(0.1)
    (request,) = requests_of(report_with_requests(tmp_path)).values()
    assert (request["route"], request["status"]) == ("GET /*", 201)


@pytest.fixture(scope="module", params=["3.10", "3.11", "3.15"])
def handovers(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handovers")
    with serve("starlette_app uvicorn asyncio", environment(folder), pythons.python(request.param)) as client:
        client.ask("/quick")
        for path in "/task", "/to_thread", "/one_at_a_time":
            client.ask_apart(0, path)
        client.ask_apart(0, *["/executor"] * 4)
        for path in "/batch", "/loop_batch":
            client.ask_apart(0.1, *[path] * 4)
        client.ask_apart(0, "/nap", "/disturb")
    return report_with_requests(folder)


def on_a_core(request):
    return request["causes"].get("computing", 0)


@pytest.mark.parametrize("path", ["/task", "/to_thread"])
def test_a_request_follows_its_work(handovers, path):
    assert on_a_core(requests_of(handovers)[f"{path}-0"]) >= 40


@pytest.mark.parametrize(("route", "cause"), [("to_thread", "peer"), ("executor", "peer"), ("nap", "io")])
def test_a_stage_s_await_has_the_cause_that_its_request_shows(handovers, route, cause):
    causes = handovers.stage(f"GET /{route}/starlette_app.route.handler")["causes"]
    assert causes.get(cause, 0) > 10 * causes.get({"peer": "io", "io": "peer"}[cause], 0)


def test_a_streamed_route_waits_for_io_only_if_its_chunks_do(tmp_path):
    expected = {"/pooled_stream": "peer", "/looped_stream": "peer", "/napping_stream": "io"}
    with serve("starlette_app uvicorn asyncio", environment(tmp_path), pythons.python("3.15")) as client:
        for path in [*expected] * 3:
            client.ask(path)
    report = report_with_requests(tmp_path)
    causes = {path: report.stage(f"GET {path}")["causes"] for path in expected}
    assert {path: max(ms, key=ms.get) for path, ms in causes.items()} == expected, causes


def test_requests_queue_for_a_busy_executor(handovers):
    requests = [requests_of(handovers)[f"/executor-{i}"] for i in range(4)]
    assert min(map(on_a_core, requests)) >= 40
    last = max(requests, key=lambda request: request["ms"])
    assert last["causes"]["queue"] >= 75  # three jobs of 50 ms, less the time between the clients


@pytest.mark.parametrize("path", ["/batch", "/loop_batch"])
def test_a_batcher_s_wait_and_batch_size_show(handovers, path):
    requests = [requests_of(handovers)[f"{path}-{i}"] for i in range(4)]
    last_arrival = max(request["start_ms"] for request in requests)
    for request in requests:
        step = next(phase for phase in request["phases"] if phase["phase"] == "step")
        assert request["start_ms"] + step["from_ms"] >= last_arrival
        assert request["causes"].get("queue", 0) == pytest.approx(request["queue_ms"], abs=1)
        assert (request["batch_size"], on_a_core(request) >= 40) == (4, True)
    first = min(requests, key=lambda request: request["start_ms"])
    assert first["queue_ms"] > 0
    assert first["queue_ms"] + sum(first["causes"].get(c, 0) for c in ("loop", "core", "gil", "unknown")) >= (
        last_arrival - first["start_ms"] - 50
    )


def test_a_wait_for_a_semaphore_is_for_a_peer(handovers):
    causes = requests_of(handovers)["/one_at_a_time-0"]["causes"]
    assert causes["peer"] >= 50 <= causes["io"]


def test_a_blocked_loop_is_the_cause_for_a_task_that_it_held_up(handovers):
    requests = requests_of(handovers)
    assert requests["/nap-0"]["causes"]["loop"] >= 350
    assert requests["/nap-0"]["behind"][0]["id"] == "/disturb-1"
    assert requests["/disturb-1"]["causes"]["io"] >= 500, requests["/disturb-1"]


def test_the_verdict_names_the_handler_that_blocks_the_loop(tmp_path):
    with serve("starlette_app uvicorn asyncio", environment(tmp_path), pythons.python("3.15")) as client:
        client.ask("/quick")
        mip("ctl", client.pid, "reset")
        client.ask_apart(0.05, "/block", *["/quick"] * 4)
    report = report_with_requests(tmp_path)
    assert (report["verdict"]["cause"], report["verdict"]["where"].split("/")[1]) == ("loop", "block")
    assert "handler blocks the event loop" in report["suggestions"][0]
    assert requests_of(report)["/quick-1"]["behind"][0]["id"] == "/block-0"


def test_an_idle_loop_that_gets_no_core_is_not_blocked(tmp_path):
    core = {max(os.sched_getaffinity(0))}
    with serve("starlette_app uvicorn asyncio", environment(tmp_path), pythons.python("3.15")) as client:
        client.ask("/quick")
        mip("ctl", client.pid, "reset")
        os.sched_setaffinity(client.pid, core)
        os.setpriority(os.PRIO_PROCESS, client.pid, 19)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                os.sched_setaffinity(rival.pid, core)
                for _ in range(20):
                    client.ask("/quick")
            finally:
                rival.kill()
    causes = routes_of(report_with_requests(tmp_path))["GET /quick"]["causes"]
    assert causes.get("loop", 0) < causes["core"] / 5, causes
