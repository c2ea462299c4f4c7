"""How many calls these programs make depends on their timers, so they count for themselves."""

from recorder import build, record, record_and_compare

STAGES = "step,in_handler,afterwards"


def run(folder, program, scenario):
    recording = record(folder, [program, scenario], STAGES, buffer=512)
    return recording, *map(int, recording.stdout.split())


def test_handlers_that_interrupt_a_hook_are_counted(tmp_path, build_each_way):
    recording, steps, handled = run(tmp_path, build_each_way("hazards/signals.c"), "storm")
    report = recording.report
    assert report.calls_made == steps + handled + 1000
    assert handled - report["dropped_calls"] <= report.total("in_handler") <= handled
    assert sum(stage["unfinished"] for stage in report["stages"]) == 0


def test_handlers_that_interrupt_the_librarys_own_work_are_counted(tmp_path):
    recording, _, handled = run(tmp_path, build("hazards/signals.c"), "lookups")
    assert recording.report.calls == {"in_handler": handled, "afterwards": 1000}


def test_recording_goes_on_after_handlers_jump_out_of_hooks(tmp_path, build_each_way):
    recording, steps, handled = run(tmp_path, build_each_way("hazards/signals.c"), "escapes")
    report = recording.report
    assert report.calls["afterwards"] == 1000
    # A jump may come between a call's entry and the program's own count of it.
    assert 0 <= report.calls_made - (steps + handled + 1000) <= handled


def test_a_child_forked_by_a_handler_keeps_out_of_its_parents_ring(tmp_path):
    recording, steps, _ = run(tmp_path, build("hazards/signals.c"), "forks")
    (parent,) = [report for report in recording.reports if "afterwards" in report.calls]
    assert parent.calls == {"step": steps, "afterwards": 1000}
    # The one call that a child was in the middle of may be dropped, which the first process reports.
    assert parent.calls_made - (steps + 1000) == parent["dropped_calls"] <= 40
    assert [report.total("in_handler") for report in recording.reports if report != parent] == [100] * 40


def test_a_threads_first_call_fits_on_a_small_signal_stack(tmp_path, build_each_way):
    recording = record_and_compare(tmp_path, [build_each_way("hazards/signals.c"), "small-stack"], STAGES)
    assert recording.report.calls == {"in_handler": 1, "afterwards": 1000}
