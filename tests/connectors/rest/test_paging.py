import json

import pytest

from tests.support.sources import Heard
from tidemill.core.errors import TidemillError

ALL = [1, 2, 3, 4, 5]


def after(skipped):
    return [{"id": id} for id in ALL[int(skipped) :][:2]]


def by_cursor(asked, **extra):
    at = int(asked.params.get("after", 0))
    return {"data": after(at), "meta": {"next": str(at + 2)}} | {key: value(at) for key, value in extra.items()}


def by_url(asked):
    at = int(asked.params.get("at", 0))
    return {"data": after(at), "next": f"?at={at + 2}" if at < 4 else None}


def by_link(asked):
    at = int(asked.params.get("at", 0))
    return 200, {"Link": f'</v2/t?at={at + 2}>; rel="next"'} if at < 4 else {}, after(at)


def by_page(asked, first=1):
    return after(2 * (int(asked.params.get("page", first)) - first))


CURSOR = {"cursor": "meta.next", "param": "after"}
STYLES = {
    "next url": (by_url, {"next_url": "next"}),
    "link header": (by_link, None),
    "cursor that outlasts the records": (by_cursor, CURSOR),
    "last id": (lambda asked: after(asked.params.get("since", 0)), {"last_id": "id", "param": "since"}),
    "page from 1": (by_page, {"page": "page"}),
    "page from 0": (lambda asked: by_page(asked, 0), {"page": "page"}),
    "page from a given start": (lambda asked: after(2 * int(asked.params["p"]) - 2), {"page": "p", "start": 1}),
    "404 after the last page": (lambda asked: by_page(asked) or (404, {}, {}), {"page": "page"}),
    "last page repeats": (lambda asked: {"data": by_page(asked) or after(4), "total_pages": 3}, {"page": "page"}),
    "count of the page": (lambda asked: {"data": (page := by_page(asked)), "count": len(page)}, {"page": "page"}),
    "offset": (lambda asked: {"results": after(asked.params["skip"]), "count": 5}, {"offset": "skip"}),
}


@pytest.mark.parametrize("style", STYLES)
def test_every_page_is_read_once(ids, style):
    answer, paginate = STYLES[style]
    assert ids(answer, paginate=paginate) == ALL
    assert ids.fetch.report.warnings == []


@pytest.mark.parametrize(("flag", "rule"), [("has_more", CURSOR), ("go_on", CURSOR | {"more": "go_on"})])
def test_a_flag_ends_paging_although_a_cursor_follows(ids, service, flag, rule):
    assert ids(lambda asked: by_cursor(asked, **{flag: lambda at: at < 4}), paginate=rule) == ALL
    assert len(service.asked) == 3


def test_an_empty_page_that_promises_more_is_passed(ids):
    def answer(asked):
        return by_cursor(asked, has_more=lambda at: at < 4, data=lambda at: [] if at == 2 else after(at))

    assert ids(answer, paginate=CURSOR) == [1, 2, 5]


def test_a_body_takes_the_cursor(ids):
    def answer(asked):
        at = json.loads(asked.body)["variables"].get("after", 0)
        return {"data": {"nodes": after(at), "pageInfo": {"end": at + 2, "hasNextPage": at < 4}}}

    paginate = {"cursor": "data.pageInfo.end", "param": "variables.after"}
    body = {"query": "{ nodes { id } }", "variables": {}}
    assert ids(answer, method="POST", body=body, records="data.nodes", paginate=paginate) == ALL


@pytest.mark.parametrize(
    ("reply", "paginate", "message"),
    [
        ({"meta": {"next": "same"}}, CURSOR, "same cursor or link twice"),
        ({}, {"page": "ignored"}, "same page twice"),
        ({"next": "?at=2"}, None, "names a next page in next.*Add 'paginate'"),
        ({"links": {"next_url": "?at=2"}}, {"next_url": "next"}, "links.next_url.*Correct 'paginate'"),
        ({"has_more": True}, None, "says that there is more"),
        ({"meta": {"total": 5}}, None, "more than the 2 records read: it counts 5 records"),
        ({"totalPages": 3}, None, "counts 3 pages"),
    ],
)
def test_paging_never_stops_short_in_silence(ids, reply, paginate, message):
    with pytest.raises(TidemillError, match=message):
        ids(lambda asked: {"data": after(0)} | reply, paginate=paginate)
    assert ids(lambda asked: {"data": after(0)} | reply, single_page=True) == [1, 2]


@pytest.mark.parametrize(
    ("reply", "records", "message"),
    [
        ({"items": []}, "data", "no records at 'data'. Its keys are: items"),
        ({"error": "quota used up"}, None, "quota used up"),
        ({"data": None, "errors": [{"message": "no access"}]}, "data", "no access"),
        (b"<html>Sign in</html>", None, "did not answer with sound JSON"),
    ],
)
def test_an_error_in_disguise_is_not_an_empty_table(ids, reply, records, message):
    with pytest.raises(TidemillError, match=message):
        ids(lambda asked: reply, records=records)


@pytest.mark.parametrize("body", [b'{"data": [{"id": 1}]', b'{"data": [{"id": 1}]} {"data": []}', b'{"data": [{id}]}'])
def test_a_reply_that_only_starts_as_json_is_refused(ids, body):
    with pytest.raises(TidemillError, match="did not answer with sound JSON"):
        ids(lambda asked: (200, {}, body), records="data")


def test_each_page_shows_as_progress_before_the_next_is_asked_for(ids):
    events, report = [], Heard()
    report.progress = lambda text, rows, fraction: events.append(rows)
    ids(
        lambda asked: events.append("asked") or by_url(asked),
        request={"report": report},
        paginate={"next_url": "next"},
    )
    assert events[:6] == ["asked", 2, "asked", 4, "asked", 5]
