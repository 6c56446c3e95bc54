"""What the store promises, on both of its databases."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.programs import new_database

PROJECT = """
connections: {drop: {kind: files, path: drop}, api: {kind: rest, url: "http://127.0.0.1:1", auth: {bearer: "${TOKEN}"}}}
jobs:
  zebra: {sync: {from: drop, tables: {people: {path: people.csv}, a: {path: people.csv}}}}
  ordered: {title: "Ünïcode 🌊", steps: {zz: {shell: "true"}, b: {shell: "exit 3"}, aaa: {shell: "true"}}}
  wait: {steps: {it: {shell: "until test -e go; do sleep 0.1; done"}}}
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def state(request):
    return request.param


def stock(project):
    project.define(PROJECT)
    project.write(".env", "TOKEN=a-secret-token")
    project.write("drop/people.csv", "id,name\n1,Ada\n")
    return project


@pytest.fixture
def shop(project):
    return stock(project)


@pytest.fixture(scope="module")
def served(module_project):
    """Run 1 has failed, and run 2 has synced."""
    project = stock(module_project).up()
    assert [project.run(job)["status"] for job in ("ordered", "zebra")] == ["failed", "succeeded"]
    yield project
    assert "Traceback" not in project.log, project.log


def test_definitions_keep_their_order_and_history_can_be_searched(served):
    synced, failed = served.get("/runs", before=3)
    assert [step["name"] for step in failed["steps"]] == ["zz", "b", "aaa"]
    exported = served.user().get("/definitions").text
    assert exported.index("zz:") < exported.index("aaa:")
    assert "Ünïcode 🌊" in exported
    assert [synced["id"], failed["id"]] == [2, 1]
    assert [run["id"] for run in served.get("/runs", status="failed")] == [failed["id"]]
    assert [extract["table"] for extract in synced["extracts"]] == ["a", "people"]
    assert served.user().get("/jobs/nul%00").status_code == 404
    assert served.user().get(f"/runs/{2**70}").status_code == 404


def test_every_page_reads_it(served):
    filters = ["tab=failed", "tab=running", "job=zebra&status=succeeded", "q=code", "stage=sync", "user=1", "run=1"]
    filters += ["connection=drop", "from=2020-01-01&to=2999-01-01", "before=2", "q=%00"]
    pages = ["", "?job=zebra", "schedule", "schedule?view=agenda", "runs", *(f"runs?{each}" for each in filters)]
    pages += ["runs/1", "runs/2", "extracts/1", "jobs", "jobs/zebra/", "models", "connections", "sql", "search"]
    pages += [f"jobs/zebra/{tab}" for tab in ("history", "settings", "versions", "yaml", "remove")]
    pages += ["settings", *(f"settings/{tab}" for tab in ("budget", "workers", "members", "tokens", "audit"))]
    with httpx.Client(base_url=served.url, trust_env=False) as browser:
        browser.get(re.search(r"/link/\S+", served("user", "link", "owner@example.com").stdout)[0])
        answers = {page: browser.get(f"/w/main/{page}") for page in pages}
    assert {page: answer.status_code for page, answer in answers.items()} == dict.fromkeys(pages, 200)
    assert "exited with status 3" in answers["runs?tab=failed"].text
    assert "exited with status 3" not in answers["runs?stage=sync"].text
    assert 'tidemill_runs_to_review{workspace="main"} 1' in served.user().get(f"{served.url}/metrics").text


def test_requests_that_race_collapse_into_one_follow_up(served):
    with ThreadPoolExecutor(8) as threads:
        runs = set(threads.map(served.trigger, ["wait"] * 40))
    assert len(runs) <= 2
    served.write("go", "")
    assert {served.ended(run)["status"] for run in runs} == {"succeeded"}


@pytest.mark.parametrize("state", ["sqlite"])
def test_one_command_moves_the_whole_state_to_postgresql(shop, postgres_cluster):
    def everything():
        return [
            shop.get("/runs"),
            shop.get("/runs/2"),
            shop.get("/jobs"),
            shop("export").stdout,
            shop("logs", 1).stdout,
        ]

    shop.up().run("ordered")
    shop.run("zebra")
    before = everything()
    shop.env["TIDEMILL_DATABASE_URL"] = new_database(postgres_cluster)
    assert "Stop it to move its state" in shop("move-state", status=2).stderr
    shop.down()
    assert "Run `tidemill move-state`" in shop("jobs", status=2).stderr
    shop.env["TIDEMILL_SECRET_KEY"] = "another key, which opens none of the secrets"
    assert "does not open the secrets" in shop("move-state", status=2).stderr
    del shop.env["TIDEMILL_SECRET_KEY"]

    assert "with 2 runs" in shop("move-state").stdout
    shop.up()
    assert everything() == before
    assert shop.run("zebra")["id"] == 3
    shop("user", "add", "new@example.com", "--role", "member", "--password-stdin", stdin="long enough words\n")
    assert shop.post("/sql", json={"sql": "select name from raw.people"}) == [{"name": "Ada"}]
    del shop.env["TIDEMILL_DATABASE_URL"]
    assert "has moved to PostgreSQL" in shop("jobs", status=2).stderr


@pytest.mark.parametrize("state", ["postgres"])
def test_commits_are_durable_whatever_the_server_s_default(shop):
    shop.state(f"alter database {shop.database.rpartition('/')[2]} set synchronous_commit = off")
    shop("apply")
    shop.state("alter table store_run add how text default current_setting('synchronous_commit')")
    shop("run", "ordered", status=1)
    assert shop.state("select how from store_run") == [("on",)]
