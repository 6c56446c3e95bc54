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


@pytest.fixture(scope="module")
def served(request, module_project):
    """The module's `PROJECT`, running for all its tests."""
    project = module_project
    project.define(request.module.PROJECT)
    project.write("drop/people.csv", "id,name\n1,Ada\n2,<b>Bo</b>\n")
    yield project.up()
    assert "Traceback" not in project.log, project.log
