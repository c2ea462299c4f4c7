import pytest
from harness import LIBMIP
from recorder import build, record_and_compare

PLUGIN, LOADER = "hazards/plugin.c", "hazards/loader.c"


def numbers(recording):
    return list(map(int, recording.stdout.split()))


def calls_by_module(report):
    return {row["module"]: row["calls"] for row in report["hooks"] if row["pattern"] == "value"}


def test_rtld_next_keeps_its_caller(tmp_path, build_each_way):
    first = build_each_way(PLUGIN, "-DFORWARDER", name="libfirst.so")
    second = build_each_way(PLUGIN, name="libsecond.so")
    program = build_each_way(LOADER, "-DLINKED", "-Wl,--no-as-needed", first, second)
    recording = record_and_compare(tmp_path, [program], "value,find_by_jumps,find_next")
    assert numbers(recording) == list(range(2, 12))
    assert calls_by_module(recording.report) == {"libfirst.so": 10, "libsecond.so": 20}


def test_a_plugin_finds_its_sibling_by_its_own_runpath(tmp_path, build_each_way):
    opener = build_each_way(PLUGIN, "-DOPENER", "-Wl,--enable-new-dtags,-rpath,$ORIGIN", name="libopener.so")
    (opener.parent / "libsibling.so").symlink_to(build(PLUGIN, name="libsibling.so"))
    command = [build(LOADER), "keep", 10, opener]
    recording = record_and_compare(tmp_path, command, "value,open_by_jumps,open_library")
    report = recording.report
    assert numbers(recording) == [55]
    assert calls_by_module(report) == {"libopener.so": 10, "libsibling.so": 10}
    assert report.total("open_by_jumps") + report.total("open_by_jumps", "unfinished") == 5


def test_each_version_of_a_symbol_keeps_its_callers(tmp_path, build_each_way):
    script = tmp_path / "versions"
    script.write_text("V1 { global: value; local: *; }; V2 { global: value; } V1;")
    library = build_each_way(PLUGIN, "-DVERSIONED", f"-Wl,--version-script={script}", name="libv.so")
    recording = record_and_compare(
        tmp_path, [build_each_way(LOADER, "-DLINKED", "-DVERSIONED", library)], "value"
    )
    assert numbers(recording) == [base + i for i in range(10) for base in (200, 100)]
    assert recording.report.calls == {"value": 20}


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("relro", ["relro", "norelro"])
@pytest.mark.parametrize("plt", ["-fplt", "-fno-plt"])
def test_calls_are_counted_however_they_are_bound(tmp_path, binding, relro, plt):
    program = build(LOADER, "-DLINKED", plt, f"-Wl,-z,{binding},-z,{relro}", build(PLUGIN, name="libv.so"))
    recording = record_and_compare(tmp_path, [program], "value")
    assert numbers(recording) == list(range(1, 11))
    assert recording.report.calls == {"value": 10}


def test_an_ifunc_stands_for_what_it_picks(tmp_path, build_each_way):
    library = build_each_way(PLUGIN, "-DIFUNC", name="libv.so")
    recording = record_and_compare(tmp_path, [build_each_way(LOADER, "-DLINKED", library)], "value")
    assert numbers(recording) == list(range(0, 30, 3))
    assert recording.report.calls == {"value": 10}


def test_the_library_can_be_opened_late_when_static_tls_is_used_up(tmp_path):
    heavy = build(PLUGIN, "-DTLS_BYTES=1600", name="libheavy.so")
    recording = record_and_compare(
        tmp_path, [build(LOADER), "keep", 3, heavy, LIBMIP], "value", LD_PRELOAD=""
    )
    assert (recording.status, numbers(recording), recording.reports) == (0, [6], [])


def test_a_plugin_that_needs_static_tls_still_loads(tmp_path):
    heavy = build(PLUGIN, "-DTLS_BYTES=1600", name="libheavy.so")
    assert record_and_compare(tmp_path, [build(LOADER), "keep", 3, heavy], "value").report.calls == {
        "value": 3
    }


def test_a_module_without_init_is_found_at_its_first_lookup(tmp_path):
    command = [build(LOADER), "alone", 5, build(PLUGIN, "-nostartfiles", name="libbare.so")]
    assert record_and_compare(tmp_path, command, "value").report.calls == {"value": 5}


def test_a_module_is_hooked_though_other_threads_see_it_half_loaded(tmp_path):
    command = [build(LOADER), "lookups", 300, build(PLUGIN, name="libv.so")]
    report = record_and_compare(tmp_path, command, "value").report
    assert report.calls == {"value": 300}
    assert report.hook("value")["status"] == "hooked"
