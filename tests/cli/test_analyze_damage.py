"""Traces as they really arrive: damaged, cut off, saved in odd ways, or not traces at all."""

import gzip
import json
import re
import subprocess
import zlib

import pytest
from harness import MIP, mip
from traces import analyze, analyze_events, by, call, copy, kernel, save, span

KERNELS = [kernel(f"k{n}", 1000 + 100 * n, 10 + n, n, note="fine") for n in range(5)]
TOTALS = {f"k{n}": 10 + n for n in range(5)}
LAYOUTS = {"indented": {"indent": 2}, "minified": {"separators": (",", ":")}, "sorted": {"sort_keys": True}}


def text_of(events=KERNELS, layout="indented", **header):
    document = {**header, "traceEvents": events, "distributedInfo": {"rank": 3}}
    return json.dumps(document, **LAYOUTS[layout]).encode()


def read(folder, data):
    (path := folder / "trace.json").write_bytes(data)
    done = mip("analyze", "--json", path)
    results = json.loads(done.stdout)
    (rank,) = results["ranks"]
    totals = {row["name"]: row["total_us"] for row in rank["kernels"]}
    return totals, results["skipped_events"], rank["rank"], done.stderr


def refusal(folder, data):
    (path := folder / "trace.json").write_bytes(data)
    done = mip("analyze", path, status=1)
    assert done.stdout == ""
    assert str(path) in done.stderr
    return done.stderr


DAMAGE = {
    "a Windows path": rb'"C:\code\model.py"',
    "a line of source": b'"print("a")\nx = {"name": 1}"',
    "one bare quote": b'"5" tall"',
    "a string left open": b'"open',
    "byte 0xff": b'"bad\xff"',
    "byte 0x01": b'"bad\x01"',
    "NUL bytes": b"\0\0\0\0",
    "no value": b"",
    "nan": b"nan",
    "a bracket left open": b"[[1, 2",
    "objects in an array": rb'["\c", {"name": "x"}, {"name": "y"}]',
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_event_costs_that_event_alone(tmp_path, damage, place, layout):
    events = [dict(e, args=dict(e["args"], note="HERE")) if n == place else e for n, e in enumerate(KERNELS)]
    totals, skipped, rank, said = read(tmp_path, text_of(events, layout).replace(b'"HERE"', DAMAGE[damage]))
    assert totals == {name: total for name, total in TOTALS.items() if name != f"k{place}"}
    assert (skipped, rank) == (1, 3)
    assert re.search(r"the event at line \d+, byte \d+ is ", said)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_damaged_neighbours_are_each_counted(tmp_path, layout):
    data = text_of(layout=layout)
    for name in (b"k1", b"k2", b"k3"):
        data = data.replace(name, rb"\c")
    assert read(tmp_path, data)[:2] == ({"k0": 10, "k4": 14}, 3)


def test_the_position_of_damage_is_right_far_into_a_file(tmp_path):
    data = text_of([span("cpu_op", "op", n, 1) for n in range(20000)] + KERNELS).replace(b"k2", rb"\c")
    start = data.rindex(b"{", 0, data.index(rb"\c"))
    lines = data.count(b"\n", 0, start)
    assert f"line {lines + 1}, byte {start} " in read(tmp_path, data)[3]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_outside_the_events_costs_none(tmp_path, damage, layout):
    data = text_of(layout=layout, INFO=["HERE"])[:-1] + b', "traceName": "HERE"}'
    totals, skipped, rank, said = read(tmp_path, data.replace(b'"HERE"', DAMAGE[damage]))
    assert (totals, skipped, rank) == (TOTALS, 0, 3)
    assert "outside the events" in said


BAD_EVENTS = {
    "no timing": kernel("bad", 0, 0) | {"tid": "stream 7"},
    "centuries": kernel("bad", 1000, 7e15),
    "negative": kernel("bad", 1000, -5),
    "no duration": {key: value for key, value in kernel("bad", 1000, 1).items() if key != "dur"},
    "null start": kernel("bad", None, 1),
    "words": kernel("bad", "soon", 1),
    "too late": kernel("bad", 1e300, 1),
    "null": None,
    "a number": 7,
}


@pytest.mark.parametrize("bad", BAD_EVENTS)
def test_an_event_that_makes_no_sense_is_skipped(tmp_path, bad):
    results = analyze(save(tmp_path / "t.json", [*KERNELS[:2], BAD_EVENTS[bad], *KERNELS[2:]]))
    assert results["skipped_events"] == 1
    assert results["ranks"][0]["temporal"]["span_us"] == 414
    assert results["ranks"][0]["temporal"]["compute_us"] == 60
    assert "Some events are missing" in results["ranks"][0]["verdict"]["text"]


def test_work_at_time_zero_is_skipped_only_in_a_trace_that_starts_much_later(tmp_path):
    assert analyze_events(tmp_path, [kernel("a", 0, 5), kernel("b", 10, 5)])["temporal"]["span_us"] == 15
    late = analyze_events(tmp_path, [kernel("a", 0, 5), kernel("b", 1665536373729077, 5)])
    assert (late["temporal"]["span_us"], late["skipped_events"]) == (5, 1)


def test_nanoseconds_survive_at_the_size_of_an_epoch(tmp_path):
    events = json.dumps([kernel("a", "T.7", 0.2), kernel("a", "T.901", 2e-3)])
    (path := tmp_path / "t.json").write_text(re.sub(r'"T(\.\d+)"', r"1665536373729077\1", events))
    temporal = analyze(path)["ranks"][0]["temporal"]
    assert (temporal["span_us"], temporal["idle_us"], temporal["compute_us"]) == (0.203, 0.001, 0.202)


def test_a_copy_that_takes_no_time_lasts_a_microsecond(tmp_path):
    (row,) = analyze_events(tmp_path, [copy(10, 0, rate=3), copy(10.5, 2, rate=4)])["memory_bandwidth"]
    assert (row["count"], row["min_gb_s"], row["max_gb_s"]) == (3, 3, 7)


CLEAN = text_of()
WAYS_TO_SAVE = {
    "minified": text_of(layout="minified"),
    "BOM": b"\xef\xbb\xbf" + CLEAN,
    "UTF-16": CLEAN.decode().encode("utf-16"),
    "CRLF": CLEAN.replace(b"\n", b"\r\n") + b"\r\n",
    "gzip under a plain name": gzip.compress(CLEAN),
    "gzip in two members": gzip.compress(CLEAN[:300]) + gzip.compress(CLEAN[300:]),
    "gzip with a BOM": gzip.compress(b"\xef\xbb\xbf" + CLEAN),
    "a trailing comma": CLEAN.replace(b"}\n  ]", b"},\n  ]"),
    "a missing comma": CLEAN.replace(b"},\n    {", b"}\n    {", 1),
    "whole numbers with a point": re.sub(rb": (\d+)", rb": \1.0", CLEAN),
    "numbers as strings": text_of([dict(e, ts=str(e["ts"]), dur=str(e["dur"])) for e in KERNELS]),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, way):
    assert read(tmp_path, WAYS_TO_SAVE[way]) == (TOTALS, 0, 3, "")


@pytest.mark.parametrize("ending", ["]", "", ",\n", ",{}]"])
def test_a_bare_array_may_end_as_the_format_allows(tmp_path, ending):
    assert read(tmp_path, (json.dumps(KERNELS)[:-1] + ending).encode()) == (TOTALS, 0, 0, "")


def test_a_file_cut_anywhere_gives_the_events_before_the_cut(tmp_path):
    data = text_of(layout="minified")
    starts = [found.start() for found in re.finditer(rb'\{"ph"', data)]
    ends = [found.end() for found in re.finditer(rb'"correlation":\d\}\}', data)]
    for cut in sorted({*range(starts[0], len(data), 23), *ends, *(start + 1 for start in starts)}):
        totals, skipped, _, said = read(tmp_path, data[:cut])
        assert len(totals) == sum(end <= cut for end in ends)
        assert skipped == sum(start < cut < end for start, end in zip(starts, ends, strict=True))
        assert f"cut off at line 1, byte {cut}" in said


def test_a_cut_gzip_file_gives_all_that_can_be_unpacked(tmp_path):
    packed = gzip.compress(text_of([kernel(f"k{n}", 1000 + n, 1) for n in range(9000)], "minified"))
    cut = packed[: len(packed) // 2]
    totals, skipped, _, said = read(tmp_path, cut)
    assert len(totals) == zlib.decompressobj(31).decompress(cut).count(b"}}")
    assert skipped <= 1
    assert "gzip data is damaged (unexpected end of file)" in said


def test_a_wrong_checksum_is_told(tmp_path):
    packed = gzip.compress(text_of([span("cpu_op", "op", n, 1) for n in range(9000)]))
    assert "incorrect data check" in read(tmp_path, packed[:-8] + b"\0" * 4 + packed[-4:])[3]


@pytest.mark.parametrize(
    "events", [[], [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "x"}}]]
)
def test_a_trace_without_timed_events_is_an_answer(tmp_path, events):
    assert read(tmp_path, text_of(events)) == ({}, 0, 3, "")
    assert "no timed events" in mip("analyze", tmp_path / "trace.json", "--show", "all").stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b" \n", "the file is empty"),
        (gzip.compress(b""), "the file is empty"),
        (b"\x1f\x8b\x08\0" + b"\xff" * 40, "gzip data is damaged"),
        (b"\n\n<html>", "line 3, byte 2"),
        (b'{"schemaVersion": 1}', 'no "traceEvents"'),
        (b'{"schemaVersion": 1, "trace', "cut off at line 1, byte 27"),
        (b'{"schemaVersion":\n oops}', "damaged at line 2"),
        (CLEAN + b"\n" + CLEAN, "a second JSON document begins at line"),
        (b'{"traceEvents": [{"args": ' + b"[" * 10**6, "limit of 128 levels, at line 1, byte 152"),
        (b'[{"name": "' + b"x" * (4 * 2**20 + 1) + b'"}]', "limit of 4 MiB"),
        (gzip.compress(b'[{"name": "') + gzip.compress(b"x" * 2**20) * 10**4, "limit of 4 MiB"),
        (gzip.compress(b'[{"args": [') + gzip.compress(b'"%s",' % (b"x" * 2**20)) * 10**4, "limit of 64 MiB"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_gets_the_cause_and_the_position(tmp_path, data, cause):
    assert cause in refusal(tmp_path, data)


def test_what_is_just_inside_the_limits_is_read(tmp_path):
    nested = json.loads("[" * 124 + "]" * 124)
    assert read(tmp_path, text_of([kernel("x" * 4 * 2**20, 5, 1, deep=nested)]))[:2] == (
        {"x" * 4 * 2**20: 1},
        0,
    )


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    assert "none.json: No such file" in mip("analyze", tmp_path / "none.json", status=1).stderr
    assert "holds no trace" in mip("analyze", tmp_path, status=1).stderr


def test_a_trace_can_come_through_a_pipe():
    done = subprocess.run(
        [MIP, "analyze", "--json", "/dev/stdin"], input=gzip.compress(CLEAN), capture_output=True
    )
    assert len(json.loads(done.stdout)["ranks"][0]["kernels"]) == 5


def test_files_without_a_rank_stay_apart_and_take_the_free_ranks(tmp_path):
    for name, rank in {"w10": None, "w2": None, "x": 1, "y": 1}.items():
        save(tmp_path / f"{name}.json", [kernel(name, 5, 1)], rank)
    (tmp_path / "mip-7.json").write_text('{"format": 1, "stages": []}')
    (tmp_path / "notes.txt").write_text("not a trace")
    done = mip("analyze", "--json", tmp_path, tmp_path / "x.json")
    found = [(rank["rank"], rank["kernels"][0]["name"]) for rank in json.loads(done.stdout)["ranks"]]
    assert found == [(0, "w2"), (1, "x"), (1, "y"), (2, "w10")]
    assert "y.json is not the only file of rank 1" in done.stderr
    assert "mip-7.json has no trace events" in done.stderr


def test_the_rank_is_not_taken_from_elsewhere_in_the_text(tmp_path):
    path = save(
        tmp_path / "t.json", [kernel("k", 5, 1, rank=9)], distributedInfo={"pg": [{"rank": 8}], "rank": 2}
    )
    assert analyze(path)["ranks"][0]["rank"] == 2


def test_other_producers_may_pair_events_and_name_streams_in_words(tmp_path):
    def edge(phase, time, name=None):
        return {"ph": phase, "name": name, "ts": time, "pid": "app", "tid": "main"}

    events = [
        edge("B", 0, "infer"),
        edge("B", 1, "MPI_Send"),
        edge("E", 4),
        edge("E", 9),
        edge("E", 10),
        edge("B", 11, "never ends"),
        call(1, 2),
        span("Kernel", "gemm", 20, 6, tid="stream 12", correlation=1),
    ]
    rank = analyze_events(tmp_path, events)
    totals = {name: row["total_us"] for name, row in by("name", rank["operators"]).items()}
    assert totals == {"infer": 9, "MPI_Send": 3, "cudaLaunchKernel": 5}
    assert (rank["queue_length"][0]["stream"], rank["skipped_events"]) == (12, 2)


def test_names_stay_text_in_a_terminal(tmp_path):
    events = [
        span("user_annotation", "\x1b[2Jstage%s", 0, 9000),
        kernel("\x1b]0;k<\x07>", 1, 1),
        call(1, 8000),
        kernel("分词", 8010, 1, 1),
    ]
    shown = mip("analyze", save(tmp_path / "t.json", events), "--show", "all").stdout
    assert "\x1b" not in shown
    assert "[2Jstage%s" in shown
    assert "分词" in shown
