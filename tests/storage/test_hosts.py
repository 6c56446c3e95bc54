"""Two project folders with one state and one storage: one runs `up`, and commands are typed in the other."""

import io
import os
import re
import shutil
from contextlib import closing

import httpx
import psycopg
import pyarrow.parquet as pq

from tests.support.programs import until
from tests.support.project import Project
from tests.support.service import web_service
from tests.support.storage import SECRET_KEY
from tidemill.spec.editions import code_hash
from tidemill.storage.base import MARK

PROJECT = """
connections:
  warehouse: {kind: postgres, url: "${WAREHOUSE_URL}"}
  up: {kind: uploads}
  hook: {kind: chat, url: "%s"}
jobs:
  load: {sync: {from: up, retention: {fetches: 1}, tables: {people: {}}}}
  find: {index: {query: select * from raw.people, key: id, text: [name]}}
  report: {deliver: {query: select * from raw.people, to: {via: hook}}}
  talk: {steps: {a: {shell: "echo key $AWS_SECRET_ACCESS_KEY; until test -e go; do sleep 0.1; done; echo bye"}}}
  crash: {steps: {a: {python: "tasks:crash"}}}
"""
ALONE = """
connections: {up: {kind: uploads}}
jobs:
  load: {sync: {from: up, tables: {people: {}}}}
  find: {after: [load], index: {query: select * from raw.people, key: id, text: [name]}}
"""


def wipe(project):
    shutil.rmtree(project.folder / ".tidemill" / "cache", ignore_errors=True)


def test_what_one_host_made_another_serves_and_removes(project, tmp_path, postgres_url, s3_bucket):
    (tmp_path / "other").mkdir()
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"create database {admin.info.dbname}_warehouse")
    with closing(Project(tmp_path / "other")) as other, web_service() as hook:
        hook.answer = lambda asked: {}
        for host in (project, other):
            host.env |= s3_bucket.environment | {"TIDEMILL_DATABASE_URL": postgres_url, "TIDEMILL_SECRET_KEY": "k" * 32}
            host.env["WAREHOUSE_URL"] = f"{postgres_url}_warehouse"
            host.define(PROJECT % hook.url.replace("http", "json"))
            host.write("tasks.py", "import os\ndef crash():\n    print('last words')\n    os._exit(3)")
        api = project.up().user()

        for name in ("Anna", "Zoë"):
            api.put("/uploads/people.csv", content=f"id,name\n1,{name}\n".encode()).raise_for_status()
            wipe(project)
            load = project.run("load")
            assert load["status"] == "succeeded", load["error"]
        until(lambda: len([key for key in s3_bucket.files() if key.endswith(".parquet")]) == 1)
        wipe(project)
        extract = load["extracts"][0]["id"]
        assert "Zoë" in api.get(f"/extracts/{extract}/rows").text
        assert not list(project.folder.rglob("*.parquet")), "a preview needs no copy"
        assert pq.read_table(io.BytesIO(api.get(f"/extracts/{extract}/file").content))["name"].to_pylist() == ["Zoë"]

        assert [project.run(job)["status"] for job in ("find", "report")] == ["succeeded"] * 2
        assert [row["name"] for row in other.json("search", "find", "zoe")] == ["Zoë"]
        wipe(project)
        link = re.search(r"http://\S+/api/v1/reports/[\w:-]+", hook.asked[0].body.decode())[0]
        assert "Zoë" in httpx.get(link, trust_env=False).text

        talk = project.trigger("talk")
        until(lambda: "key •••" in "".join(each["text"] for each in project.get(f"/runs/{talk}/logs")))
        with s3_bucket.server.outage():
            project.write("go", "")
            assert project.ended(talk)["status"] == "succeeded"
            assert "cannot be read just now" in project.get(f"/runs/{talk}/logs")[0]["text"]
        assert "last words" in other("logs", project.run("crash")["id"]).stdout

        project.post("/children", json={"name": "team"})
        team = f"{project.url}/api/v1/workspaces/team"
        api.put(f"{team}/uploads/theirs.csv", content=b"a\n1\n").raise_for_status()
        assert s3_bucket.files("uploads") == ["uploads/1/people.csv", "uploads/2/theirs.csv"]
        api.delete(team).raise_for_status()
        for job in ("load", "find", "report", "talk", "crash"):
            api.delete(f"/definitions/jobs/{job}").raise_for_status()
        until(lambda: s3_bucket.files() == ["uploads/1/people.csv"])
        assert not list(tmp_path.glob("*/.tidemill/jobs")) and SECRET_KEY not in project.log
        assert "pg_dump" in other("backup", tmp_path / "backup.tar", status=2).stderr


def test_a_project_that_is_given_storage_keeps_its_files(project, tmp_path):
    project.define(ALONE)
    project.write(".tidemill/uploads/1/people.csv", "id,name\n1,Anna\n")
    load = project.json("run", "load")
    project.env["TIDEMILL_STORAGE_URL"] = (tmp_path / "storage").as_uri()
    assert project.json("run", "load", "--only")["rows"] == 1
    shutil.rmtree(*project.folder.glob(".tidemill/before-storage-*"))
    wipe(project)
    assert "Fetched 1 row " in project("logs", load["id"]).stdout
    assert [row["name"] for row in project.json("search", "find", "anna")] == ["Anna"]
    assert "Restore without that" in project("restore", project.write("backup.tar", ""), "--force", status=2).stderr

    project.env["TIDEMILL_STORAGE_URL"] = (tmp_path / "not mounted").as_uri()
    refusal = " ".join(project("up", "--port", 0, status=2).stderr.split())
    assert "is not the one that this state has been using" in refusal
    (tmp_path / "not mounted" / MARK).write_text(re.search(r"write (\d+) in a file", refusal)[1])
    project.up()

    # Reading a pipe that has no writer hangs, as a mount does whose server is gone.
    logs = tmp_path / "not mounted/jobs/1/runs" / str(load["id"])
    logs.mkdir(parents=True)
    (tmp_path / "not mounted" / MARK).unlink()
    for path in (tmp_path / "not mounted" / MARK, logs / "0.1.log"):
        os.mkfifo(path)
    assert "The storage does not answer" in project.get(f"/runs/{load['id']}/logs")[0]["text"]
    assert project.down() == 0


def test_moving_the_state_takes_the_files_too_but_not_into_another_s_storage(project, postgres_url, s3_bucket):
    project.define(ALONE)
    project.write(".tidemill/uploads/1/people.csv", "id,name\n1,Anna\n")
    project.write("tasks.py", "")
    load = project.json("run", "load")
    project.database = project.env["TIDEMILL_DATABASE_URL"] = postgres_url
    project.env |= s3_bucket.environment
    mark = {"Bucket": s3_bucket.name, "Key": f"mill/{MARK}"}
    s3_bucket.server.client.put_object(**mark, Body=b"7")
    assert "belongs to another state" in project("move-state", status=2).stderr
    assert s3_bucket.files() == []
    s3_bucket.server.client.delete_object(**mark)

    assert "with 2 runs" in project("move-state").stdout
    assert project.state("select code from store_workspace") == [(code_hash(project.folder),)]
    shutil.rmtree(project.folder / ".tidemill" / "cache")
    shutil.rmtree(*project.folder.glob(".tidemill/before-storage-*"))
    assert "uploads/1/people.csv" in s3_bucket.files()
    assert "Fetched 1 row " in project("logs", load["id"]).stdout
    assert [row["name"] for row in project.json("search", "find", "anna")] == ["Anna"]
