"""glibc 2.34 moved dlsym and the thread functions into libc. One libmip.so works on both sides of that."""

import shutil
import subprocess

import pytest
from harness import CACHE, MIP, ROOT, need
from recorder import build, record

SYSROOT = CACHE / "glibc-2.28/x86_64-conda-linux-gnu/sysroot"
OLD = [f"--sysroot={SYSROOT}", f"-B{SYSROOT}/usr/lib64", f"-L{SYSROOT}/usr/lib64", f"-L{SYSROOT}/lib64"]
ON_OLD = [f"-Wl,--dynamic-linker={SYSROOT}/lib64/ld-2.28.so,--disable-new-dtags,-rpath={SYSROOT}/lib64"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    need(SYSROOT.exists(), "glibc 2.28")
    folder = tmp_path_factory.mktemp("old")
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-DMIP_TESTS=OFF"], check=True)
    subprocess.run(["cmake", folder, f"-DCMAKE_C_FLAGS={' '.join(OLD)}"], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "libmip", "--parallel", "2"], check=True)
    shutil.copy(MIP, folder)
    return folder / "libmip.so"


@pytest.mark.parametrize("loader", [ON_OLD, []], ids=["2.28", "this machine's"])
def test_a_library_built_for_glibc_2_28_records_on_old_and_new(tmp_path, library, loader):
    plugin = build("hazards/plugin.c", *OLD, name="libv.so")
    command = [build("hazards/loader.c", *OLD, *loader), "lookups", 20, plugin]
    recording = record(tmp_path, command, "value", LD_PRELOAD=library)
    assert (recording.stdout, recording.report.calls) == ("210\n", {"value": 20})
