"""The package is tested as users get it: built into a wheel, and installed elsewhere."""

import importlib
import subprocess
import sys

import pytest
from harness import BUILD, ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    settings = [f"--config-settings=build-dir={BUILD}/wheel", "--config-settings=cmake.define.MIP_WERROR=ON"]
    subprocess.run([*PIP, "wheel", "--no-build-isolation", *settings, "-w", folder, ROOT], check=True)
    (built,) = folder.glob("libmip-*.whl")
    return built


@pytest.fixture(scope="session")
def site(wheel, tmp_path_factory):
    """A folder for PYTHONPATH."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([*PIP, "install", "--target", folder, wheel], check=True)
    return folder


@pytest.fixture(scope="session")
def libmip(site):
    sys.path.insert(0, str(site))
    return importlib.import_module("libmip")
