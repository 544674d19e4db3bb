import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.office import POLICY, Office
from support.serving import Served


@pytest.fixture
def policy():
    return POLICY


@pytest.fixture
def served(simulate, policy):
    with Served(simulate(policy)) as running:
        yield running


@pytest.fixture
def office(served):
    return Office(served.row)


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("The web inbox's tests need `chromium` on the PATH.")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)
