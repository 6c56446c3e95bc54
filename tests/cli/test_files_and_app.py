"""The project files and edits made in the app, side by side."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

import tidemill
from tidemill.spec.documents import Document
from tidemill.spec.schema import project_schema

FILES = """
workspace: {name: main, timezone: Europe/Berlin}
connections:
  db: {kind: postgres, url: "postgresql://me:hunter2%2F22@db.example.com/shop"}
  ads: {kind: rest, url: "https://ads.example.com/v2", auth: {bearer: "${ADS_TOKEN}"}, headers: {X-Key: 12345678}}
  drop: {kind: files, path: data}
models:
  m.base: {sql: "select 1 as n", cache: {}, checks: {unique: n}}
jobs:
  load:
    cron: "0 * * * *"
    sync: {from: db, tables: {orders: {mode: merge, key: id, cursor: at}, customers: }}
  marts: {after: load, cache: m.*, timeout: 90m}
  tidy: {title: "007", steps: {it: {shell: "echo one\\necho two"}, ping: {http: "https://example.com", needs: it}}}
  find: {index: {query: from m.top, key: n, text: n}}
  send: {deliver: {query: from m.top, to: {via: drop, path: r.csv}}}
"""


def serve(project):
    project.define(FILES)
    project.write("models/m/top.sql", "select *\nfrom m.base\n")
    project.write(".env", "ADS_TOKEN=tok-en-1234")
    return project.up("--no-watch")


@pytest.fixture(scope="module")
def served(module_project):
    return serve(module_project)


def edit(project, path, role="owner", /, **changes):
    found = project.get(f"/definitions/{path}")
    return project.user(role).put(f"/definitions/{path}", json=found | {"definition": found["definition"] | changes})


def test_export_then_apply_changes_nothing_and_holds_no_secret(served):
    new = {"definition": {"kind": "rest", "url": "https://x.example.com", "auth": {"bearer": "typed-in-app"}}}
    served.user().put("/definitions/connections/x", json=new).raise_for_status()
    edit(served, "jobs/load", cron="5 * * * *").raise_for_status()
    text = served("export").stdout
    assert not re.search("hunter2|tok-en|12345678|typed-in-app", text)
    assert "postgresql://me:${SECRET_DB_URL}@db.example.com/shop" in text
    jsonschema.validate(Document.parse(text, "export").data, project_schema())
    assert "replaced" in served("export", "--write").stdout
    assert served.read("models/m/base.sql") == "select 1 as n"
    assert served("apply").stdout == "Nothing to change.\n"
    assert served("export").stdout == text


def test_apply_keeps_the_app_s_edits_and_refuses_when_both_sides_have_changed(project):
    served = serve(project)
    edit(served, "jobs/load", cron="5 * * * *").raise_for_status()
    served.user().put(
        "/definitions/jobs/extra", json={"definition": {"after": "find", "cache": "m.base"}}
    ).raise_for_status()
    served.user().delete("/definitions/jobs/send").raise_for_status()
    served.define(FILES.replace("90m", "2h"))
    said = served("apply").stdout
    assert re.findall(r"Kept (.*) in the app", said) == ["job load, changed", "job send, removed", "job extra, made"]
    assert "~ job marts\n    - timeout: 90m\n    + timeout: 2h" in said

    served.define(FILES.replace("  find:", "  found:"))
    assert "That would break jobs extra, which is defined in the app" in served("apply", status=2).stderr
    served.define(FILES.replace("0 * * * *", "9 * * * *"))
    assert "both in the files and in the app: job load" in served("apply", status=2).stderr
    assert served.get("/jobs/load")["cron"] == "5 * * * *"
    served("apply", "--force")
    assert [(job["name"], job["cron"]) for job in served.get("/jobs")][::4] == [("load", "9 * * * *"), ("send", None)]


def test_who_may_change_what(served):
    assert edit(served, "jobs/marts", "member", timeout="1m").status_code == 403
    assert edit(served, "jobs/marts", "admin", timeout="1m").status_code == 200
    assert edit(served, "jobs/tidy", "admin", cron="@daily").status_code == 200
    refused = [
        edit(served, "jobs/tidy", "admin", steps={"it": {"sql": "select 1"}}),
        edit(served, "jobs/marts", "admin", cache=None, steps={"it": {"shell": "true"}}),
        edit(served, "connections/drop", "admin", path="/"),
        edit(served, "workspace", "admin", budget={"run_time": "1h"}),
        served.user("admin").delete("/definitions/jobs/tidy"),
    ]
    assert [answer.status_code for answer in refused] == [403] * 5


def test_a_stored_secret_goes_nowhere_new(served):
    assert edit(served, "connections/ads", "admin", timeout="5s").status_code == 200
    for changes in (
        {"url": "https://elsewhere.example.com"},
        {"test_path": "${ADS_TOKEN}"},
        {"headers": {"X": "${HOME}"}},
    ):
        assert "in the place of ${...}" in edit(served, "connections/ads", "admin", **changes).json()["error"]
    again = {"url": "https://elsewhere.example.com", "auth": {"bearer": "a-new-token"}, "headers": {}}
    assert edit(served, "connections/ads", "admin", **again).status_code == 200


def test_mistakes_conflicts_and_removals(served):
    assert edit(served, "jobs/load", cron="x", retries=-1).json()["error"].count("\n") == 1
    assert "in a circle" in edit(served, "jobs/load", after="marts").json()["error"]
    opened = served.get("/definitions/jobs/load")
    edit(served, "jobs/load", retries=1).raise_for_status()
    assert served.user().put("/definitions/jobs/load", json=opened).status_code == 409
    assert "That would break jobs load" in served.user().delete("/definitions/connections/db").json()["error"]
    assert "m.top is still read by: find, send" in served.user().delete("/definitions/models/m.top").json()["error"]
    served.user().delete("/definitions/models/m.top", params={"confirmed": True}).raise_for_status()


def test_check_needs_no_secrets_and_makes_no_state(project):
    project.define(FILES)
    assert "ads has variables that are not set" in project("check").stderr
    project.define(FILES.replace("auth:", "oauth:"))
    assert "tidemill.yaml:5: connections.ads.oauth: Unknown key" in project("check", status=2).stderr
    assert not (project.folder / ".tidemill").exists()


def test_the_schema_takes_real_projects_and_knows_wrong_keys(project):
    validator = jsonschema.Draft202012Validator(json.loads(project("schema").stdout))
    for text in (FILES, (Path(tidemill.__file__).parent / "demo/project/tidemill.yaml").read_text()):
        validator.validate(Document.parse(text.replace("12345678", "k"), "").data)
    for right, wrong in [("cursor", "curser"), ("shell", "shel"), ("bearer", "beaver"), ("cron", "crn")]:
        assert not validator.is_valid(Document.parse(FILES.replace("12345678", "k").replace(right, wrong), "").data)
