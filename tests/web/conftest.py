from contextlib import closing

import pytest

from tests.support.browser import Windows, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def windows(browser):
    with closing(Windows(browser)) as windows:
        yield windows
        assert windows.errors == []
