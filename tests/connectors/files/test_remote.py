"""S3-compatible storage and web addresses."""

import gzip
import uuid

import httpx
import pyarrow.parquet as pq
import pytest

from tests.support.service import web_service
from tidemill.core.errors import TidemillError

JOB = "jobs: {j: {sync: {from: far, tables: {t: {mode: append, %s}}}}}"


@pytest.fixture
def storage(s3):
    return s3.endpoint


def bucket_at(mill, storage, name):
    place = f"url: 's3://{name}/in', endpoint_url: '{storage}', access_key: ann, secret_key: not-a-real-key"
    mill.define(f"connections: {{far: {{kind: files, {place}}}}}\n" + JOB % "path: '**/*.csv'")
    return mill.workspace.connect("far", "folder")


@pytest.fixture
def bucket(mill, storage):
    httpx.put(f"{storage}/{(name := uuid.uuid4().hex)}").raise_for_status()
    return bucket_at(mill, storage, name)


def test_a_bucket_is_read_incrementally(mill, bucket):
    for number, name in enumerate(["a.csv", "2027/b c.csv"]):
        with bucket.write(name) as file:
            file.write(b"id\n%d\n" % number)
        assert mill.run("j").rows == 1
    assert mill.run("j").rows == 0
    assert mill.sql("select list(id order by id) ids from raw.t") == [{"ids": [0, 1]}]
    assert [(entry.name, entry.size) for entry in bucket.list("2027/*")] == [("2027/b c.csv", 5)]


def test_an_object_that_is_replaced_while_it_is_read_loads_nothing(mill, bucket, s3):
    def replace_it(method, query):
        if (method, query) == ("GET", ""):  # after its size was asked for, which would cut the new one short
            s3.client.put_object(Bucket=s3.requests[-1][1].split("/")[1], Key="in/a.csv", Body=b"id\n2345\n")

    with bucket.write("a.csv") as file:
        file.write(b"id\n1\n")
    with s3.refusing(replace_it), pytest.raises(TidemillError, match=r"a\.csv changed while it was being read"):
        mill.run("j")
    mill.run("j")
    assert mill.sql("from raw.t") == [{"id": 2345}]


def test_a_write_whose_last_request_fails_is_reported(bucket, s3):
    refusing = s3.refusing(lambda method, query: method == "POST" and "uploadId" in query)
    with refusing, pytest.raises(TidemillError, match="cannot write a"), bucket.write("a.csv") as file:
        file.write(b"lost")


def test_an_object_appears_whole_or_not_at_all(bucket):
    with pytest.raises(ZeroDivisionError), bucket.write("a.csv") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert bucket.list("a.csv") == []
    with bucket.write("a.csv") as file:
        file.write(b"whole")
    assert len(bucket.list("a.csv")) == 1
    bucket.remove("a.csv")
    assert bucket.list("*") == []


def test_a_missing_bucket_is_not_an_empty_one(mill, storage):
    with pytest.raises(TidemillError, match="'far' finds no bucket named absent"):
        bucket_at(mill, storage, "absent").list("*")


def test_a_file_at_an_address(mill):
    with web_service() as service:
        service.answer = lambda asked: (302, {"Location": "/real"}, b"") if asked.path != "/real" else content
        mill.define(f"connections: {{far: {{kind: files, url: '{service.url}/export?token=abcd'}}}}\n" + JOB % "")
        content = gzip.compress(b"id\n1\n")
        assert [mill.run("j").rows, mill.run("j").rows] == [1, 0]
        assert service.asked[0].params == {"token": "abcd"}

        content = (404, {}, b"")
        with pytest.raises(TidemillError, match=r"^'far' answered 404"):
            mill.run("j")
        with pytest.raises(TidemillError, match="can only be read"):
            mill.workspace.connect("far", "folder").write("a.csv")


def test_a_bucket_is_a_destination(mill, storage, tmp_path):
    httpx.put(f"{storage}/{(name := uuid.uuid4().hex)}").raise_for_status()
    mill.define(f"""
        connections:
          near: {{kind: files, path: .}}
          far: {{kind: files, url: "s3://{name}", endpoint_url: "{storage}", access_key: ann, secret_key: not-real}}
        jobs:
          j:
            sync:
              from: near
              to: far
              tables:
                merged: {{path: t.csv, mode: merge, key: id}}
                daily: {{path: t.csv, mode: by_day, day: day}}
    """)
    for rows in ("1,2027-01-01,a\n2,2027-01-02,b\n", "2,2027-01-02,changed\n"):
        (tmp_path / "t.csv").write_text(f"id,day,note\n{rows}")
        mill.run("j")
    bucket = mill.workspace.connect("far", "folder")
    notes = {e.name: sorted(pq.read_table(bucket.fetch(e, tmp_path))["note"].to_pylist()) for e in bucket.list("**")}
    assert notes == {
        "raw/merged.parquet": ["a", "changed"],
        "raw/daily/2027-01-01.parquet": ["a"],
        "raw/daily/2027-01-02.parquet": ["changed"],
    }
