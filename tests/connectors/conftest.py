import pytest

from tests.support.forks import fork_servers


@pytest.fixture(autouse=True)
def warm_servers(monkeypatch):
    fork_servers(monkeypatch)
