"""The modes, with a source that cannot be asked for a range."""

import json

import pytest

from tidemill.core.errors import TidemillError


@pytest.fixture
def drop(lite):
    lite.connections["db"] = {"kind": "files", "path": "drop"}
    (lite.mill.folder / "drop").mkdir()

    def put(name, text):
        (lite.mill.folder / "drop" / name).write_text(text)
        return lite.run()

    lite.put = put
    return lite


def test_an_old_file_that_comes_late_overwrites_nothing(drop):
    drop.define(path="*.csv", mode="merge", key="id", cursor="changed")
    drop.put("b.csv", "id,v,changed\n1,new,2026-03-02\n")
    assert drop.put("a.csv", "id,v,changed\n1,old,2026-03-01\n2,other,2026-03-01\n").rows == 1
    assert drop.rows("v", "id") == [("new",), ("other",)]
    assert drop.run().rows == 0


def test_an_append_loads_each_file_once_and_a_refetch_replaces_its_rows(drop):
    drop.define(path="*.csv", mode="append")
    drop.put("a.csv", "id,v\n1,x\n")
    ran = drop.put("b.csv", "id,v\n1,x\n2,wrong\n")
    (drop.mill.folder / "drop/b.csv").write_text("id,v\n1,x\n2,right\n")
    drop.refetch(ran)
    drop.define(path="*.csv", mode="append", enrich="select *, 1 as one from extract")
    assert drop.run().rows == 0
    assert drop.rows("id, v") == [(1, "x"), (1, "x"), (2, "right")]


def test_records_may_leave_fields_out_and_nest_new_ones(drop):
    drop.project = {"models": {"sales.notes": {"kind": "mapping", "sql": "select note from raw.t"}}}
    drop.define(path="*.json", mode="merge", key="id", exclude="ssn")
    drop.put("a.json", json.dumps([{"id": 1, "note": "a", "ssn": "x", "who": {"name": "Zoë", "tags": []}}]))
    drop.put("b.json", json.dumps([{"id": 2, "who": {"age": 3, "tags": [7]}}]))
    assert drop.rows("note, who.name, who.age, who.tags", "id") == [("a", "Zoë", None, []), (None, None, 3, [7])]


def test_a_file_with_only_its_header_keeps_the_old_rows(drop):
    drop.define()
    drop.put("t.csv", "id,v\n1,x\n")
    with pytest.raises(TidemillError, match="keeps its old rows"):
        drop.put("t.csv", "id,v\n")
    assert drop.rows() == [(1, "x")]
