import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With MIPTEST_REAL set, all programs are meant to be installed, so a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("MIPTEST_REAL"):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr[-1]}"
    return report
