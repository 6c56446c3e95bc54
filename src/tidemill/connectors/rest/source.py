"""A REST API as the source of a sync."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import httpx

from tidemill.connectors.reading.envelope import dig
from tidemill.connectors.reading.records import as_object
from tidemill.connectors.reading.session import Session, describe
from tidemill.connectors.rest.client import Client, Refused
from tidemill.connectors.rest.filling import fill, fill_path
from tidemill.connectors.rest.paging import Pager, Request
from tidemill.connectors.source import Batches, Fetch
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.connections.apis import Rest
from tidemill.spec.endpoints import DAYS, Endpoint, RestTable

DAY = timedelta(days=1)


class RestSource:
    label = "REST"

    def __init__(self, name: str, definition: Rest, workspace: Workspace) -> None:
        self._name = name
        self._definition = definition
        self._home = workspace.home
        self._trust = workspace.trust(name)

    def test(self) -> str:
        with closing(Client(self._name, self._definition, self._trust)) as client:
            try:
                client.request("GET", client.address(self._definition.test_path))
            except Refused as error:
                if self._definition.test_path or error.status not in (404, 405):
                    raise
                return "The server answers, but has nothing at the url itself. Set 'test_path' to try the credentials."
        return "The API answers."

    def tables(self) -> list[str]:
        return []  # an API does not list its endpoints

    def columns(self, name: str, table: Any) -> dict[str, str]:
        return describe(self.fetch(Fetch(name, table, limit=1)))

    def fetch(self, fetch: Fetch[RestTable]) -> Batches:
        with (
            closing(Client(self._name, self._definition, self._trust, fetch.report)) as client,
            closing(Session(fetch, self._home)) as session,
        ):

            def pages() -> Iterator[list[Any]]:
                count = 0
                for values in _ranges(fetch):
                    for page in self._pages(client, fetch, fetch.table, values):
                        count += 1
                        fetch.detail = counted(count, "page")
                        yield page

            try:
                yield from session.record_batches(pages())
            except httpx.InvalidURL:
                raise TidemillError(f"'{self._name}' has an address that is not valid. Check 'path'.") from None

    def close(self) -> None:
        pass

    def _pages(
        self, client: Client, fetch: Fetch[RestTable], endpoint: Endpoint, values: dict[str, Any]
    ) -> Iterator[list[Any]]:
        def ask(filled: dict[str, Any]) -> Iterator[list[Any]]:
            url = client.address(fill_path(fetch.name if endpoint.path is None else endpoint.path, filled))
            if params := fill(endpoint.params, filled):
                url = url.copy_merge_params(params)
            return Pager(client, endpoint, fetch.name, fetch.report).pages(Request(url, fill(endpoint.body, filled)))

        if endpoint.parent is None:
            yield from ask(values)
            return
        for parents in self._pages(client, fetch, endpoint.parent, values):
            for parent in map(as_object, parents):
                fields = {name: dig(parent, name) for name in endpoint.parent_fields}
                if lacking := [name for name, value in fields.items() if value is None]:
                    raise TidemillError(
                        f"A record of '{self._name}' at {endpoint.parent.path} has no '{lacking[0]}'. "
                        f"It has: {', '.join(list(parent)[:20])}. Correct the placeholder."
                    )
                for page in ask(values | fields):
                    yield [_with_parent(as_object(record), fields) for record in page]


def _with_parent(record: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():
        column = f"parent_{name.replace('.', '_')}"
        record[f"_{column}" if column in record else column] = value
    return record


def _ranges(fetch: Fetch[RestTable]) -> Iterator[dict[str, Any]]:
    """The values of the placeholders: once, or for each day if the API takes only one."""
    start: Any = fetch.table.start
    with suppress(TypeError, ValueError):
        start = date.fromisoformat(start) if len(start) == 10 and "-" in start else datetime.fromisoformat(start)
    today = fetch.slot.astimezone(ZoneInfo(fetch.timezone)).date()
    first, last = fetch.days.first or (start if type(start) is date else None), fetch.days.last or today
    since = start if fetch.since is None else fetch.since
    values = {"since": since, "until": fetch.slot if fetch.until is None else fetch.until}
    used = fetch.table.all_placeholders
    fetch.narrowed = bool(used & set(DAYS))
    if "day" not in used:
        yield values | {"first_day": first, "last_day": last, "day_after": last + DAY}
        return
    if first is None:
        raise TidemillError("{day} needs a first day. Set 'start' to a date such as 2027-01-01, or set 'days'.")
    for number in range(count := (last - first).days + 1):
        day, fetch.fraction = first + number * DAY, number / count
        yield values | {"day": day, "first_day": day, "last_day": day, "day_after": day + DAY}
