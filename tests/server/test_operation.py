"""Backups, keys, upgrades, retention and the rest of running an instance."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest

import tidemill
from tests.support.inboxes import mail_server
from tests.support.programs import free_port, until
from tests.support.project import Project
from tests.support.service import web_service

SHOP = """
connections: {shop: {kind: rest, url: "URL", auth: {bearer: a-long-token}}}
jobs:
  shop: {sync: {from: shop, retention: {fetches: 1000}, tables: {orders: {path: /orders, mode: append}}}}
  find: {index: {query: select * from raw.orders, key: id, text: [note]}}
"""


@pytest.fixture
def shop(project):
    """Each fetch brings one new row."""
    with web_service() as web:
        web.answer = lambda asked: [{"id": len(web.asked), "note": "tea"}]
        project.define(SHOP.replace("URL", web.url))
        yield web


@pytest.fixture
def elsewhere(tmp_path):
    with closing(Project(tmp_path / "elsewhere")) as project:
        yield project


def test_a_backup_made_during_runs_is_consistent(project, shop, elsewhere, tmp_path):
    project.up().run("shop")
    project.run("find")
    backup = project.start("backup", tmp_path / "all.tar", "--with-key")
    while backup.poll() is None:
        project.run("shop")
    assert (backup.returncode, (tmp_path / "all.tar").stat().st_mode & 0o077) == (0, 0)

    elsewhere("restore", tmp_path / "all.tar")
    elsewhere("run", "shop")
    runs = elsewhere.json("runs", "shop", "--limit", 1000)
    assert {run["status"] for run in runs} == {"succeeded"}
    assert shop.asked[-1].headers["Authorization"] == "Bearer a-long-token"
    assert elsewhere.json("sql", "select count(*) n, count(distinct id) d from raw.orders") == [
        {"n": len(runs), "d": len(runs)}
    ]
    assert len(list(elsewhere.folder.glob(".tidemill/jobs/*/runs/*/extracts/orders/*.parquet"))) == len(runs)
    assert [row["id"] for row in elsewhere.json("search", "find", "tea")] == [1]
    assert "Stop it" in project("restore", tmp_path / "all.tar", "--force", status=2).stderr


def test_a_warehouse_elsewhere_goes_back_to_the_restored_models(project, postgres_url, tmp_path):
    def model(n):
        project.define(f"""
            connections: {{warehouse: {{kind: postgres, url: "{postgres_url}"}}}}
            models: {{m.it: {{sql: select {n} as n}}}}
        """)

    model(1)
    project("sql", "select n from m.it")
    assert "scripts and .env are not in it" in project("backup", tmp_path / "all.tar").stdout
    model(2)
    project("apply")
    assert project.json("sql", "select n from m.it") == [{"n": 2}]
    model(1)
    project("restore", tmp_path / "all.tar", "--force")
    assert project.json("sql", "select n from m.it") == [{"n": 1}]


def test_the_key_travels_only_when_asked_to(project, shop, elsewhere, tmp_path):
    project("run", "shop")
    project("backup", file := tmp_path / "all.tar")
    key = project.folder / ".tidemill/secret.key"
    assert key.read_bytes().strip() not in file.read_bytes()
    (tmp_path / "half.tar").write_bytes(file.read_bytes()[:2048])
    assert "not a whole Tidemill backup" in elsewhere("restore", tmp_path / "half.tar", status=2).stderr
    assert "secrets of main/shop" in elsewhere("restore", file).stderr
    assert "--force" in elsewhere("restore", file, "--key", key, status=2).stderr
    assert elsewhere("restore", file, "--key", key, "--force").stderr == ""
    assert elsewhere.json("run", "shop")["rows"] == 1


def test_the_key_is_rotated_in_a_file_and_in_the_environment(project, shop):
    def key_check(status=0):
        return next(each["status"] for each in project.json("doctor", status=status) if each["check"] == "key")

    project("apply")
    before = (key := project.folder / ".tidemill/secret.key").read_text()
    project("key", "rotate")
    assert (before not in key.read_text(), key_check()) == (True, "ok")
    project.env["TIDEMILL_SECRET_KEY"] = "a" * 32
    project("key", "rotate")
    project.env["TIDEMILL_SECRET_KEY"] = "b" * 32
    assert (key.exists(), key_check(1)) == (False, "failed")
    project("key", "rotate", "--old-key-stdin", stdin="a" * 32)
    assert key_check() == "ok"
    assert {asked.headers["Authorization"] for asked in shop.asked} == {"Bearer a-long-token"}


def test_an_upgrade_keeps_a_copy_that_the_old_release_opens(project, tmp_path):
    project.define("jobs: {j: {steps: {s: {sql: select 1}}}}")
    project("apply")
    newer = shutil.copytree(Path(tidemill.__file__).parent, tmp_path / "newer/tidemill")
    (newer / "store/migrations/0002_more.py").write_text(
        "from django.db import migrations\n"
        "class Migration(migrations.Migration): dependencies = [('store', '0001_initial')]\n"
    )
    project.env["PYTHONPATH"] = str(newer.parent)
    project("jobs")
    del project.env["PYTHONPATH"]
    assert "A newer Tidemill" in project("jobs", status=2).stderr
    state = project.folder / ".tidemill"
    for file in state.glob("state.db*"):
        file.unlink()
    (state / "state-0001_initial.db").rename(state / "state.db")
    assert project.json("audit") and project.json("run", "j")["status"] == "succeeded"


def test_old_history_goes_and_the_job_carries_on(project):
    with closing(sqlite3.connect(project.folder / "shop.db")) as db:
        db.executescript("create table t (id integer); insert into t values (1)")
    project.define("""
        connections: {shop: {kind: sqlite, path: shop.db}}
        jobs:
          shop: {cron: "0 0 * * *", sync: {from: shop, tables: {t: {mode: append, cursor: id}}}}
          daily: {cron: "0 0 * * *", steps: {s: {shell: echo hello}}}
    """)
    project("run", "shop")
    for table in ("one", "two"):
        project("sql", f"create table {table} as select 1")
    project("backfill", "daily", "--from", "2020-01-01", "--to", "2020-01-25")
    project.state("update store_run set ended = '2020-02-01 00:00:00' where id != 4")
    (project.folder / ".tidemill/swept").unlink()
    assert project.json("run", "shop")["rows"] == 0
    kept = [run["id"] for run in project.json("runs")][::-1]
    assert kept == [1, 3, 4, *range(9, 30)]
    assert sorted(int(path.name) for path in project.folder.glob(".tidemill/jobs/2/runs/*")) == kept[2:-1]


def test_a_clone_fires_no_slot_and_mails_nobody(project, tmp_path):
    with mail_server() as inbox:
        project.define(f"""
            workspace: {{alerts: {{via: mail, address: ops@example.com}}}}
            connections:
              mail: {{kind: smtp, url: "{inbox.url}", sender: a@example.com}}
              share: {{kind: files, path: "{tmp_path / "share"}"}}
            jobs:
              often: {{cron: "* * * * *", steps: {{s: {{sql: select nothing}}}}}}
              report:
                deliver:
                  query: select 1 as n
                  to: [{{via: mail, address: b@example.com}}, {{via: share}}]
        """)
        project("apply")
        project.state("update store_job set slots_after = '2020-01-01 00:00:00'")
        project.env |= {"TIDEMILL_DEV": "1", "TIDEMILL_LOG_FORMAT": "json"}
        project.up()
        assert [project.run(job)["status"] for job in ("report", "often")] == ["succeeded", "failed"]
        outbox = project.folder / ".tidemill/outbox"
        until(lambda: len(list(outbox.glob("mail/*/message.txt"))) == 2)
        assert [run["trigger"] for run in project.get("/runs")] == ["manual", "manual"]
        assert (inbox.messages, (tmp_path / "share").exists(), len([*outbox.glob("share/*")])) == ([], False, 1)
    project.down()
    lines = [json.loads(line) for line in project.log.splitlines()]
    assert ("warning", "failed") in [(line["level"], line["status"]) for line in lines if line.get("job") == "often"]


def test_behind_a_proxy_cookies_are_secure(project):
    project.define("")
    project.env["TIDEMILL_URL"] = "https://mill.example.com"
    server = project.start("up", "--port", port := free_port())
    assert "https://mill.example.com" in server.stdout.readline()
    answer = httpx.get(f"http://127.0.0.1:{port}/sign-in", headers={"Host": "mill.example.com"}, trust_env=False)
    assert "Secure" in answer.headers["Set-Cookie"]
