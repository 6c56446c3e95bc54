"""Follows one endpoint from page to page, and refuses to stop short of the last."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import httpx
import msgspec

from tidemill.connectors.reading.envelope import dig, split
from tidemill.connectors.reading.records import as_object, decoder, encoder
from tidemill.connectors.rest.client import Client, Refused
from tidemill.connectors.rest.signs import Signs, read_signs
from tidemill.connectors.source import Reporter
from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.endpoints import Endpoint, Paginate

ADD_PAGING = (
    "Add 'paginate' to say how to get the rest, such as {page: page}, {offset: skip} or "
    "{cursor: meta.next, param: after}, with the API's own names."
)


@dataclass(frozen=True)
class Request:
    url: httpx.URL
    body: dict[str, Any] | None

    def setting(self, param: str, value: Any) -> Request:
        """A request that has a body takes its paging there, at a path such as variables.after."""
        if self.body is None:
            return replace(self, url=self.url.copy_set_param(param, str(value)))
        return replace(self, body=_with(self.body, param, value))


class Page(NamedTuple):
    response: httpx.Response
    document: Any
    records: list[msgspec.Raw]
    signs: Signs


class Pager:
    def __init__(self, client: Client, endpoint: Endpoint, table: str, report: Reporter) -> None:
        self._client = client
        self._endpoint = endpoint
        self._table = table
        self._report = report
        self._rule = endpoint.paginate or Paginate(link=True)
        self._records_at = endpoint.records
        self._count = self._pages = 0
        # Whether pages count from 0 or 1 is not known, so the first is asked for without a number.
        self._number = self._rule.start

    def pages(self, request: Request) -> Iterator[list[Any]]:
        rule, seen = self._rule, set()
        if (param := rule.page or rule.offset) and (rule.start is not None or rule.offset):
            request = request.setting(param, rule.start or 0)
        previous: Page | None = None
        while True:
            body = None if request.body is None else encoder.encode(request.body)
            if (request.url, body) in seen:
                raise self._stuck("gave the same cursor or link twice")
            seen.add((request.url, body))
            try:
                page = self._get(request.url, body)
            except Refused as error:
                # Some APIs have no page after the last, not even an empty one.
                if error.status == 404 and rule.page and previous and not self._promises_more(previous):
                    return
                raise
            if not (previous and self._repeats(page, previous)):
                self._pages, self._count = self._pages + 1, self._count + len(page.records)
                yield page.records
            if self._endpoint.single_page:
                return
            if (following := self._following(request, page)) is None:
                self._check_complete(page)
                return
            request, previous = following, page

    def _get(self, url: httpx.URL, body: bytes | None) -> Page:
        response, data = self._client.request(self._endpoint.method, url, body)
        data = b"[]" if response.status_code == 204 else data.removeprefix(codecs.BOM_UTF8)
        try:
            records, document, path = split(data, self._records_at, self._table)
            if dig(document, "errors") or dig(document, "error"):
                raise TidemillError("The reply reports an error, so its records may be incomplete.")
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            kind = response.headers.get("content-type", "no type")
            raise TidemillError(
                f"'{self._client.name}' did not answer with sound JSON at {url.path} ({kind}; {error}). "
                "Check its 'url', its credentials and the table's 'path'."
            ) from None
        except TidemillError as error:
            whole = decoder.decode(data)
            said = dig(whole, "errors") or dig(whole, "error")
            detail = f" It said: {self._client.excerpt(encoder.encode(said))}" if said else ""
            raise TidemillError(f"'{self._client.name}' at {url.path}: {error}{detail}") from None
        if records:
            self._records_at = path
        signs = read_signs(response, document)
        if self._rule.more:
            if (flag := dig(document, self._rule.more)) is None and not self._pages:
                raise TidemillError(f"'{self._client.name}' has no flag at '{self._rule.more}'. Correct 'more'.")
            signs = signs._replace(more=flag not in (None, False, "false"))
        return Page(response, document, records, signs)

    def _repeats(self, page: Page, previous: Page) -> bool:
        if self._rule.page and self._rule.start is None and self._number == 1:
            return any(record in previous.records for record in page.records[:1] + page.records[-1:])
        if page.records and page.records == previous.records and not self._follows_the_reply:
            raise self._stuck("sent the same page twice")
        return False

    @property
    def _follows_the_reply(self) -> bool:
        return bool(self._rule.link or self._rule.next_url or self._rule.cursor)

    def _following(self, request: Request, page: Page) -> Request | None:
        rule, signs = self._rule, page.signs
        if signs.more is False or not (page.records or (signs.more and self._follows_the_reply)):
            return None
        if rule.link or rule.next_url:
            link = (
                dig(page.document, rule.next_url) if rule.next_url else page.response.links.get("next", {}).get("url")
            )
            if link and not isinstance(link, str):
                raise TidemillError(f"'{self._client.name}' has no address at '{rule.next_url}'. Correct 'paginate'.")
            return replace(request, url=page.response.url.join(link)) if link else None
        if rule.param:
            value = (
                dig(page.document, rule.cursor) if rule.cursor else dig(as_object(page.records[-1]), rule.last_id or "")
            )
            if value is None and rule.last_id:
                raise TidemillError(
                    f"The records of '{self._client.name}' have no '{rule.last_id}'. Correct 'last_id'."
                )
            return None if value in (None, "", False) else request.setting(rule.param, value)
        # A short page proves nothing, since a server may cap the size. Nor does a count that may be the page's own.
        if not self._promises_more(page) and (
            (signs.records == self._count and self._pages > 1) or signs.pages == self._pages
        ):
            return None
        if rule.page:
            self._number = 1 if self._number is None else self._number + 1
            return request.setting(rule.page, self._number)
        return request.setting(rule.offset or "", (rule.start or 0) + self._count)

    def _promises_more(self, page: Page) -> str | None:
        signs = page.signs
        if signs.more:
            return "it says that there is more"
        if signs.more is None and signs.onward and page.records:
            return f"it names a next page in {signs.onward}"
        if signs.more is None and (signs.pages or 0) > self._pages and page.records:
            return f"it counts {signs.pages:,} pages"
        return f"it counts {signs.records:,} records" if (signs.records or 0) > self._count else None

    def _check_complete(self, page: Page) -> None:
        if not (promise := self._promises_more(page)):
            return
        text = f"'{self._client.name}' has more than the {counted(self._count, 'record')} read: {promise}."
        # A count may be an estimate, or change while the pages are read.
        if promise.endswith("records") and self._pages > 1:
            self._report.warn(f"{text} Check 'paginate', or whether the API caps its results.")
        else:
            fix = "Correct 'paginate'." if self._endpoint.paginate else ADD_PAGING
            raise TidemillError(f"{text} {fix} If the first reply is all you want, set single_page: true.")

    def _stuck(self, what: str) -> TidemillError:
        return TidemillError(
            f"'{self._client.name}' {what}, after {counted(self._pages, 'page')}, so paging would never end. "
            "Check 'paginate', or name the reply's flag for the last page under 'more'."
        )


def _with(body: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    key, _, rest = path.partition(".")
    return body | {key: _with(body.get(key) or {}, rest, value) if rest else value}
