import pytest
from recorder import build, record_and_compare

STAGES = "catcher,thrower,guarded,jumper,outer_jumper,rethrower"


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-static-libgcc", "-static-libstdc++"]], ids=" ".join)
def test_exceptions_pass_through_nested_hooks_and_count_as_errors(tmp_path, flags):
    recording = record_and_compare(tmp_path, [build("exceptions.cc", *flags)], STAGES)
    assert recording.stdout == "100 caught, 200 destroyed\n"
    figures = {s["path"]: (s["calls"], s["errors"], s["unfinished"]) for s in recording.report["stages"]}
    paths = [
        "thrower",
        "guarded",
        "guarded/thrower",
        "rethrower",
        "rethrower/guarded",
        "rethrower/guarded/thrower",
    ]
    paths += ["outer_jumper", "outer_jumper/jumper", "outer_jumper/jumper/thrower"]
    assert figures == {"catcher": (400, 0, 0)} | {f"catcher/{path}": (100, 25, 0) for path in paths}


def test_another_languages_handler_is_told_its_true_frame(tmp_path):
    recording = record_and_compare(tmp_path, [build("foreign_exception.c")], "thrower")
    assert recording.stdout.count("bytes below") == 6
    assert [recording.report.stage("thrower")[key] for key in ("calls", "errors")] == [3, 3]
