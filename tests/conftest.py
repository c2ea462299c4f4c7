"""Fixtures that tests in several folders share."""

import shutil
import signal

import browser
import pytest

# A run in the background or under nohup ignores these, and so would the programs that tests stop with them.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="module")
def chromium():
    with browser.api().sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(chromium):
    """Opens a file in headless Chromium. A script error, or a request for anything else, fails the test."""
    context, faults = chromium.new_context(), []

    def open_file(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((path.as_uri(), "data:")) or faults.append(request),
        )
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert faults == []
