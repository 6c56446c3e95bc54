import json
from contextlib import closing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import until
from tests.support.steps import Mill
from tidemill.core.errors import BadInput, TidemillError
from tidemill.home import Home
from tidemill.steps.index.generations import Generations
from tidemill.steps.index.search import Searcher
from tidemill.warehouse import launch

JOB = """
jobs:
  find:
    index: {query: from people, key: id, text: {name: 3, note: 1}, filters: [city, vip], language: english}
"""
PEOPLE = """
    create table people as from (values
        (1, 'Zoë Müller', 'Berlin', true, 'Runs the <b>bakery</b> on Hauptstraße', 1.10),
        (2, 'Anna Smith', 'London', false, 'Met Müller while running', 1234567.123456789012),
        (3, 'Annabel Smyth', 'London', true, null, null),
        (4, '山田太郎', '東京', false, '東京都のガラス工房', 0),
        (5, '王小明', '北京', false, '在北京大学学习，喜欢京东', 0),
        (9007199254740993, 'Łukasz ΟΔΥΣΣΕΎΣ', 'Łódź', false, 'order 123456', 0)
    ) t(id, name, city, vip, note, amount)
"""


def change(mill, sql):
    with closing(mill.workspace.warehouse()) as warehouse:
        warehouse.script(sql)


def searcher(mill):
    return Searcher(Generations(Home(mill.folder), mill.job_id("find")).current())


def find(index, text, limit=20, offset=0, **filters):
    return json.loads(msgspec.json.encode(index.search(text, filters, limit, offset).rows), parse_float=str)


def ids(index, text, **options):
    return [row["id"] for row in find(index, text, **options)]


def built(mill):
    mill.define(JOB)
    change(mill, PEOPLE)
    assert mill.run("find").rows == 6
    return mill


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    mill = built(Mill(tmp_path_factory.mktemp("index")))
    launch.stop(Home(mill.folder), 1)
    return searcher(mill)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("MULLER", [1, 2]),  # the heavier column first
        ("zoe\u0308", [1]),
        ("hauptstrasse", [1]),
        ("anna", [2, 3]),  # the whole word before the longer one
        ("smith", [2, 3]),  # and before a near miss
        ("bakrey", [1]),
        ("ann smy", [3]),
        ("lukasz οδυσσευς", [9007199254740993]),
        ("123457", []),
        ("東京", [4]),
        ("京东", [5]),
        ("北京大学", [5]),
        ("ｶﾞﾗｽ", [4]),
        ("カラス", []),
        ("山", [4]),
        ('note:"zoe" AND (', []),
        ("(zoe*", [1]),
        ("?!", []),
    ],
)
def test_what_a_text_finds(index, text, found):
    assert ids(index, text) == found


def test_a_word_finds_its_other_forms(index):
    assert sorted(ids(index, "runs")) == sorted(ids(index, "running")) == [1, 2]


def test_filters_and_pages(index):
    assert sorted(ids(index, "", city=["London", "東京"])) == [2, 3, 4]
    assert ids(index, "anna", vip=["true"], city=["London"]) == [3]
    assert ids(index, "anna", limit=1, offset=1) == [3]
    assert index.search("anna", {}, 1, 0).total == 2
    with pytest.raises(BadInput, match="Did you mean 'city'"):
        ids(index, "", cty=["x"])


def test_rows_are_exact_and_snippets_are_pieces_of_text(index):
    assert find(index, "met")[0]["amount"] == "1234567.123456789012"
    assert find(index, "bakrey")[0]["_snippets"] == {
        "note": [
            {"text": "Runs the <b>", "match": False},
            {"text": "bakery", "match": True},
            {"text": "</b> on Hauptstraße", "match": False},
        ]
    }
    assert [part["text"] for part in find(index, "大学")[0]["_snippets"]["note"]] == [
        "在北京",
        "大学",
        "学习，喜欢京东",
    ]


@settings(max_examples=300)
@given(st.text(st.characters(), max_size=30) | st.text("an\"'():*~^[]\\- 東\u0301ß", max_size=12))
def test_any_text_is_a_valid_query(index, text):
    assert set(ids(index, text)) <= {1, 2, 3, 4, 5, 9007199254740993}


def test_a_refresh_touches_only_what_changed(mill):
    before = searcher(built(mill))
    assert mill.run("find").rows == 0
    change(mill, "update people set name = 'Anna Jones' where id = 2; delete from people where id = 1")
    assert mill.run("find").results["index"].detail == "5 documents: 1 new or changed, 2 old taken out"
    assert [ids(searcher(mill), text) for text in ("jones", "smith", "zoe")] == [[2], [3], []]
    assert ids(before, "zoe") == [1]
    mill.define(JOB.replace("note: 1", "city: 1"))
    assert mill.run("find").rows == 5
    assert sorted(ids(searcher(mill), "london")) == [2, 3]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("insert into people (id, name) values (2, 'Twin')", "is not unique: 2 is repeated"),
        ("insert into people (name) values ('Twin')", "is empty in 1 row."),
        ("delete from people", "gave no rows, where it gave 6"),
        ("alter table people rename name to names", "Did you mean 'names'"),
    ],
)
def test_the_old_index_answers_after_a_failed_rebuild(mill, sql, words):
    change(built(mill), sql)
    with pytest.raises(TidemillError, match=words):
        mill.run("find")
    assert [ids(searcher(mill), text) for text in ("twin", "zoe")] == [[], [1]]


def test_the_old_index_answers_until_the_new_one_is_whole(mill, monkeypatch):
    change(built(mill), "update people set name = 'Twin' where id = 1")
    publish, during = Generations.publish, []

    def search_first(generations, draft):
        during.extend(ids(searcher(mill), text) for text in ("twin", "zoe"))
        publish(generations, draft)

    monkeypatch.setattr(Generations, "publish", search_first)
    mill.run("find")
    assert (during, [ids(searcher(mill), text) for text in ("twin", "zoe")]) == ([[], [1]], [[1], []])


def test_both_doors_search_the_newest_index(project):
    job = "jobs: {find: {index: {query: \"select range id, '%s' w from range(%d)\", key: id, text: w, filters: id}}}"
    project.define(job % ("old", 10))
    project.up("--no-watch")
    assert "has not been built" in project("search", "find", "old", status=2).stderr
    project.run("find")
    totals = {project.get("/jobs/find/search", q="")["total"]}
    project.define(job % ("new", 9000))
    project("apply")
    run = project.trigger("find")
    until(lambda: totals.add(project.get("/jobs/find/search", q="")["total"]) or 9000 in totals)
    assert (totals, project.ended(run)["status"]) == ({10, 9000}, "succeeded")
    rows = project.get("/jobs/find/search", q="new", filter="id=7")["rows"]
    assert [row["id"] for row in rows] == [7]
    assert project.json("search", "find", "-new", "--filter", "id=7") == rows
