"""Each rule of advice fires with its numbers, and stays quiet just short of its threshold."""

import re

import pytest
from harness import mip
from reports import derived, report, save, stage


def without_figures(sentence):
    return re.sub(r"[\d.,]+( [nµm]?s\b)?", "", sentence)


def slow_request(ms):
    children = [
        {"label": "search", "calls": 1, "ms": 6, "usual_ms": 6},
        {"label": "rank", "calls": 4, "ms": ms - 7, "usual_ms": 3},
    ]
    call = {"stage": "request", "call": 7, "ms": ms, "usual_ms": 10, "self_ms": 1, "usual_self_ms": 1}
    return report(stage("request", [10] * 99 + [ms]), slowest=[call | {"children": children}])


def handler_beside_decode(samples):
    call = {"stage": "handler", "ms": 17, "meanwhile": [{"label": "decode", "calls": 2, "ms": 15}]}
    return report(stage("handler", [17], waiting_samples=samples), stage("decode", [7, 8]), slowest=[call])


def killed_in(**open_call):
    inner = stage("lock", [1], **open_call)
    return report(stage("request", [2], inner, unfinished=1, unfinished_ms=9001), process={"ended": "killed"})


# What is said, a report that makes mip say it, and one that does not.
RULES = {
    "b is the slowest step, with 7.00 ms of self time in 2 calls (70.0% of the run)": (
        report(stage("a", [10], stage("b", [3, 4]))),
        report(stage("a", [10], stage("b", [2, 2]))),
    ),
    "handler may only have waited for decode, which ran on another thread meanwhile: 4 samples": (
        handler_beside_decode(4),
        handler_beside_decode(5),
    ),
    "Preprocessing, going by the labels, takes 50.0 ms (50.0% of the run) and the model 40.0 ms": (
        report(
            stage("request", [100], stage("tokenize", [50], stage("regex", [30])), stage("forward", [40]))
        ),
        report(stage("request", [100], stage("tokenize", [49]), stage("forward", [40]))),
    ),
    "a is uneven: its p95 is 2.10 ms against a median of 1.00 ms": (
        report(stage("a", [1] * 10 + [2.1] * 3)),
        report(stage("a", [1] * 10 + [1.9] * 3)),
    ),
    "a has a cold start: its first call took 50.0 ms": (
        report(stage("a", [50, 1, 1, 1])),
        report(stage("a", [1, 50, 1, 1])),
    ),
    "b runs 8 times in each call of a, at 1.00 ms a call (40.0% of the run)": (
        report(stage("a", [20, 20], stage("b", [1] * 16))),
        report(stage("a", [20, 20], stage("b", [1] * 15))),
    ),
    "Timing overhead is about 2.50 µs (6.2% of the run)": (
        report(stage("a", [0.0004] * 100)),
        report(stage("a", [0.0006] * 100)),
    ),
    "a ended in an error in 1 of 2 calls": (report(stage("a", [1, 1], errors=1)), report(stage("a", [1, 1]))),
    "The slowest call of request (number 7) took 50.0 ms, against a usual 10.0 ms: rank took 43.0 ms in 4": (
        slow_request(50),
        slow_request(19),
    ),
    "1,500 calls were dropped": (report(stage("a", [1]), dropped_calls=1500), report(stage("a", [1]))),
    "1 unfinished call of request/lock had not returned when the program was killed, after 9.00 s": (
        killed_in(unfinished=1, unfinished_ms=9000),
        killed_in(),
    ),
    "Nothing was recorded: no function was hooked. List the functions that can be timed with `mip symbols": (
        report(),
        report(stage("a", [1])),
    ),
}


@pytest.mark.parametrize("said", RULES, ids=lambda said: said[:30])
def test_a_rule_fires_only_past_its_threshold(tmp_path, said):
    fires, quiet = (derived(save(tmp_path / "r.json", content))["suggestions"] for content in RULES[said])
    assert any(sentence.startswith(said) for sentence in fires), fires
    wording = without_figures(said)[:35]
    assert not any(without_figures(sentence).startswith(wording) for sentence in quiet), quiet


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ({"self_ms": 50}, "it was all self time"),
        ({"self_ms": 2, "suspended_ms": 48}, "it was suspended for 48.0 ms"),
        ({"self_ms": 41, "suspended_ms": 9}, "its self time was 41.0 ms, against a usual 1.00 ms"),
        ({"self_ms": 2, "suspended_ms": 48, "metering_ms": 48}, "mip took 48.0 ms to meter a pass"),
        (
            {
                "self_ms": 1,
                "suspended_ms": 48,
                "children": [{"label": "get", "calls": 1, "ms": 49, "usual_ms": 9}],
            },
            "get took 49.0 ms",
        ),
    ],
)
def test_a_slow_call_is_put_down_to_what_took_the_extra_time(tmp_path, figures, cause):
    call = {"stage": "request", "call": 7, "ms": 50, "usual_ms": 10, "usual_self_ms": 1} | figures
    content = report(stage("request", [10] * 99 + [50]), slowest=[call])
    assert cause in mip("report", save(tmp_path / "r.json", content), "--table=slowest").stdout
