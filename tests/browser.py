"""Playwright, imported only when a test needs it, so that tests can be skipped without it."""

import importlib.util
import shutil

from harness import need


def api():
    need(shutil.which("chromium") and importlib.util.find_spec("playwright"), "Chromium with Playwright")
    return importlib.import_module("playwright.sync_api")


def expect(subject):
    api().expect.set_options(timeout=60_000)
    return api().expect(subject)
