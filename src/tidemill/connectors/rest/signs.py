"""What a reply says, in the usual ways, about whether there is more."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

FLAGS = ("hasmore", "hasnext", "hasnextpage", "more", "moreresults", "morerecords", "moreitemsincollection")
END_FLAGS = ("islast", "islastpage", "last", "done", "endofstream")
NEXT = re.compile(r"(odata)?next(page|records)?(url|uri|link|cursor|token|offset)?|continuation(token)?")
TOTALS = ("total", "totalcount", "totalitems", "totalrecords", "totalresults", "totalelements", "totalsize", "count")
PAGE_TOTALS = ("totalpages", "pagecount", "lastpage", "pages")


class Signs(NamedTuple):
    # A flag's own word.
    more: bool | None
    # Where the reply names a next page.
    onward: str | None
    records: int | None
    pages: int | None


def read_signs(response: httpx.Response, envelope: Any) -> Signs:
    more = onward = None
    totals: dict[str, int] = {}
    for path, name, value in _fields(envelope):
        if isinstance(value, bool):
            if name in FLAGS or name in END_FLAGS:
                more = value == (name in FLAGS)
        elif value and NEXT.fullmatch(name):
            onward = onward or path
        elif isinstance(value, int):
            totals.setdefault(name, value)
    if (counted := response.headers.get("x-total-count", "")).isdecimal():
        totals.setdefault("total", int(counted))
    records, pages = (next((totals[name] for name in names if name in totals), None) for names in (TOTALS, PAGE_TOTALS))
    return Signs(more, onward or ("the Link header" if "next" in response.links else None), records, pages)


def _fields(value: Any, prefix: str = "") -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, dict) and prefix.count(".") < 4:
        for key, item in value.items():
            yield prefix + key, re.sub("[^a-z]", "", key.lower()), item
            yield from _fields(item, f"{prefix}{key}.")
