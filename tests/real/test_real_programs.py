"""Redis, PyTorch, ONNX Runtime and BLAS, with counts from the programs themselves."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import llama
import pytest
from harness import CACHE, ROOT, mip, need
from recorder import environment, record_and_compare, reports_in, wait_until

PROGRAMS = ROOT / "tests/real/programs"
CONDA_ONNX = CACHE / "onnxruntime"


def package_folder(name):
    spec = importlib.util.find_spec(name)
    need(spec, name)
    return Path(spec.origin).parent


def preset_rows(report, preset):
    return [row for row in report["hooks"] if row["preset"] == preset]


def test_a_stripped_redis_under_its_benchmark(tmp_path):
    need(shutil.which("redis-server"), "redis-server")
    assert (
        "no symbols"
        in subprocess.run(["nm", shutil.which("redis-server")], capture_output=True, text=True).stderr
    )
    address = ["-s", tmp_path / "socket"]
    command = ["redis-server", "--port", "0", "--unixsocket", address[1], "--save", ""]
    with subprocess.Popen(
        command, env=environment(tmp_path, "processCommand"), stdout=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(address[1].exists)
            subprocess.run(["redis-benchmark", *address, "-n", "20000", "-t", "set,get", "-q"], check=True)
            info = subprocess.run(
                ["redis-cli", *address, "info", "stats"], capture_output=True, text=True
            ).stdout
        finally:
            server.terminate()
    processed = int(re.search(r"total_commands_processed:(\d+)", info)[1])
    assert processed >= 40_000
    assert reports_in(tmp_path)[0].calls == {"processCommand": processed + 1}  # INFO has not counted itself


def test_an_operator_of_pytorch(tmp_path):
    package_folder("torch")
    recording = record_and_compare(
        tmp_path, [sys.executable, PROGRAMS / "torch_operators.py"], "at::_ops::linear::call"
    )
    assert recording.report.calls == {"at::_ops::linear::call": 2 * 7}


def test_every_stage_of_the_pytorch_preset_is_really_called(tmp_path):
    package_folder("torch")
    report = record_and_compare(tmp_path, [sys.executable, PROGRAMS / "torch_operators.py"]).report
    assert len(preset_rows(report, "pytorch")) >= 15
    assert [row["pattern"] for row in preset_rows(report, "pytorch") if not row["calls"]] == []
    assert (report.stage("linear")["calls"], report.stage("convolution")["calls"]) == (14, 7)


@pytest.fixture
def onnx_model(tmp_path):
    package_folder("onnx")
    import onnx.parser

    text = """<ir_version: 8, opset_import: ["" : 17]>
        model (float[4, 4] x) => (float[4, 4] y) { a = MatMul(x, x) b = Softmax(a) y = MatMul(b, x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_the_operators_of_a_stripped_onnx_runtime_wheel(tmp_path, onnx_model):
    package_folder("onnxruntime")
    report = record_and_compare(tmp_path, [sys.executable, PROGRAMS / "onnx_session.py", onnx_model]).report
    assert report.calls == {"onnxruntime::MatMul::Compute": 10, "onnxruntime::Softmax::Compute": 5}


def test_an_onnx_runtime_with_symbols_shows_its_runs_too(tmp_path, onnx_model):
    need(CONDA_ONNX.exists(), "ONNX Runtime from conda-forge")
    report = record_and_compare(
        tmp_path, [CONDA_ONNX / "bin/python", PROGRAMS / "onnx_session.py", onnx_model]
    ).report
    assert (
        report.total("initialize"),
        report.stage("run")["calls"] - report.stage("run")["recursive_calls"],
    ) == (1, 5)
    assert report.stage("run/onnxruntime::MatMul::Compute")["calls"] == 10


def test_names_from_type_information_are_those_of_the_symbols(tmp_path):
    need(CONDA_ONNX.exists(), "ONNX Runtime from conda-forge")
    original = next(
        CONDA_ONNX.glob("lib/python3.*/site-packages/onnxruntime/capi/onnxruntime_pybind11_state*.so")
    )
    subprocess.run(["strip", original, "-o", tmp_path / original.name], check=True)

    def operators(path):
        listing = mip("symbols", "--no-libraries", "--json", path, "onnxruntime::*::Compute").stdout
        return {row["address"]: row["name"] for row in json.loads(listing)["functions"]}

    recovered, true = operators(tmp_path / original.name), operators(original)
    assert len(recovered) > 300
    assert {address: name for address, name in recovered.items() if true.get(address) != name} == {}


@pytest.mark.parametrize("python", [sys.executable, CONDA_ONNX / "bin/python"], ids=["wheel", "conda"])
def test_the_blas_preset_under_numpy(tmp_path, python):
    need(Path(python).exists(), "NumPy")
    script = "import numpy\nfor type in 'fd':\n m = numpy.ones((64, 64), type); n = m + 1\n"
    script += " print((m @ n).sum(), (m @ n[0]).sum())"
    report = record_and_compare(tmp_path, [python, "-c", script]).report
    assert report.calls == {"sgemm": 1, "sgemv": 1, "dgemm": 1, "dgemv": 1}


def test_the_blas_preset_sees_the_fortran_interface(tmp_path):
    library = CONDA_ONNX / "lib/libblas.so.3"
    need(library.exists(), "OpenBLAS")
    script = f"""
from ctypes import CDLL, byref, c_double, c_int
one, factor, product = byref(c_int(1)), byref(c_double(2)), c_double(0)
CDLL("{library}").dgemm_(b"N", b"N", *[one] * 3, factor, *[factor, one] * 2, factor, byref(product), one)
print(product.value)"""
    recording = record_and_compare(tmp_path, [sys.executable, "-c", script])
    assert (recording.stdout, recording.report.calls) == ("8.0\n", {"dgemm_": 1})


@pytest.mark.parametrize("library", ["libllama.so", "libggml-cpu.so", "libtorch_cpu.so"])
def test_nearly_every_function_of_a_real_library_can_be_planned(library):
    path = (package_folder("torch") if "torch" in library else llama.PREFIX) / "lib" / library
    need(path.exists(), library)
    (module,) = json.loads(mip("symbols", "--no-libraries", "--json", "--table", "modules", path).stdout)[
        "modules"
    ]
    print(module)
    assert module["functions"] > 500
    assert module["hookable"] / module["functions"] >= 0.995
