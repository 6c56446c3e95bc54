import pytest

from tests.support.service import web_service
from tests.support.sources import read_source
from tidemill.connectors.rest import client


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0.01, 0.01))
    with web_service() as service:
        yield service


@pytest.fixture
def ids(mill, service):
    """Reads the service and gives the records' ids. The fetch is left in `ids.fetch`."""

    def ids(answer, connection="", request=None, **options):
        service.answer = answer
        mill.define(f"connections: {{api: {{kind: rest, url: '{service.url}/v2', {connection}}}}}")
        rows, ids.fetch = read_source(mill, "api", options, **request or {})
        return [row["id"] for row in rows.to_pylist()]

    return ids
