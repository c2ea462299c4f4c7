"""Builds the stand-in CUDA driver, and programs that use it."""

from pathlib import Path

from recorder import build

PROGRAMS = Path(__file__).parent / "gpu/programs"
TOOLKIT = Path("/usr/local/cuda")


def driver(version=13000):
    flags = f"-DVERSION={version}", "-Wl,-soname,libcuda.so.1,-Bsymbolic"
    return build(PROGRAMS / "driver.c", *flags, name="libcuda.so.1")


def linked(source, *flags, name=None):
    return build(PROGRAMS / source, *flags, driver(), f"-Wl,-rpath,{driver().parent}", name=name)


def kernels(report):
    return {row["name"]: row for row in report["cuda"]["kernels"]}
