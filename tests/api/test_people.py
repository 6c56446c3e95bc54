"""Workspaces, members, invitations, passwords and tokens."""

import re

import pytest

from tests.support.inboxes import mail_server
from tests.support.programs import until
from tests.support.project import PASSWORD
from tests.support.routes import submit, visitor
from tests.support.service import web_service

API = "/api/v1"
MAIN = f"{API}/workspaces/main"


@pytest.fixture(scope="module")
def team(module_project):
    project = module_project
    with mail_server() as project.inbox:
        project.define(f"""
            connections: {{mail: {{kind: smtp, url: "{project.inbox.url}", sender: a@example.com}}}}
            jobs:
              good: {{steps: {{s: {{sql: select 1}}}}}}
              bad: {{steps: {{s: {{sql: select nothing}}}}}}
        """)
        project.up().user()
        yield project
        assert "Traceback" not in project.log, project.log


def mailed_link(team, address):
    message = until(lambda: next((each for each in team.inbox.messages if each["To"] == address), None))
    team.inbox.messages.remove(message)
    return re.search(r"http://\S+", message.get_content())[0]


def join(team, name, role="member", workspace="main"):
    invitation = {"email": f"{name}@example.com", "role": role, "by_mail": True}
    team.user(workspace=workspace).post("/invitations", json=invitation).raise_for_status()
    link, newcomer = mailed_link(team, invitation["email"]), visitor(team)
    assert submit(newcomer, link, name=name, password=PASSWORD).status_code == 302
    assert submit(newcomer, link, name=name, password=PASSWORD).status_code == 403
    return visitor(team, invitation["email"])


def test_removing_a_member_closes_every_door(team):
    ann = join(team, "ann", "admin")
    assert team.user().put("/jobs/good/owner", json={"email": "ann@example.com"}).json()["owner"] == "ann@example.com"
    assert [ann.get(path).status_code for path in ("/w/main/", f"{MAIN}/jobs")] == [200, 200]
    team.user().delete("/members/Ann@example.com").raise_for_status()
    assert [ann.get(path).status_code for path in ("/w/main/", f"{MAIN}/jobs")] == [404, 404]
    assert "main" not in ann.get("/metrics").text
    assert team.get("/jobs/good")["owner"] is None
    (entry,) = team.get("/audit", action="remove member")
    assert (entry["who"], entry["door"], entry["subject"]) == ("owner@example.com", "api", "ann@example.com")


def test_the_last_owner_stays(team):
    owner = team.user()
    assert owner.delete("/members/owner@example.com").status_code == 409
    assert owner.put("/members/owner@example.com", json={"role": "admin"}).status_code == 409
    assert {m["email"]: m["role"] for m in team.get("/members")}["owner@example.com"] == "owner"


def test_a_child_has_its_own_warehouse_and_is_erased_whole(team):
    team.post("/children", json={"name": "child"})
    bo = join(team, "bo", "owner", "child")
    child = f"{API}/workspaces/child"
    bo.post(f"{child}/sql", json={"sql": "create table mine as select 1"}).raise_for_status()
    assert team.user().post("/sql", json={"sql": "from mine"}).status_code == 400
    assert [each["name"] for each in bo.get(f"{API}/workspaces").json()] == ["child"]

    # The link alone must not open the account of someone who has one.
    link = bo.post(f"{child}/invitations", json={"email": "owner@example.com"}).json()["link"]
    submit(stranger := visitor(team), link, name="x", password="another password")
    assert stranger.get("/w/main/").status_code == 302

    assert bo.delete(child).status_code == 204
    assert bo.get(child).status_code == 404
    until(lambda: team.state("select name from store_workspace") == [("main",)])
    assert not (team.folder / ".tidemill/warehouses/2").exists()


def test_guessing_is_throttled_and_a_reset_ends_that(team):
    cy, stranger = join(team, "cy"), visitor(team)

    def sign_in(password):
        return submit(stranger, "/sign-in", email="cy@example.com", password=password).status_code

    assert [sign_in("wrong") for _ in range(5)] + [sign_in(PASSWORD)] == [200] * 5 + [429]
    submit(stranger, "/reset", email="cy@example.com")
    link = mailed_link(team, "cy@example.com")
    assert submit(stranger, link, password="a new password").status_code == 302
    assert (stranger.get(link).status_code, cy.get("/w/main/").status_code) == (403, 302)
    assert sign_in("a new password") == 302

    (token,) = cy.get(f"{API}/me/tokens").json()
    assert cy.put(f"{API}/me/password", json={"old": "wrong", "new": PASSWORD}).status_code == 400
    assert cy.put(f"{API}/me/password", json={"old": "a new password", "new": PASSWORD}).status_code == 204
    assert team.user().delete(f"{team.url}{API}/me/tokens/{token['id']}").status_code == 404
    assert [cy.delete(f"{API}/me/tokens/{token['id']}").status_code, cy.get(f"{API}/me").status_code] == [204, 401]


def test_the_guard_follows_who_typed_the_address(team):
    admin, owner = team.user("admin"), team.user()

    def save(who, path, **definition):
        who.put(f"/definitions/{path}", json={"definition": definition}).raise_for_status()

    with web_service() as web:
        web.answer = lambda asked: {}
        save(owner, "jobs/call", steps={"s": {"http": web.url}})
        save(admin, "jobs/call", steps={"s": {"http": web.url}}, cron="0 0 1 1 *")
        assert team.run("call")["status"] == "succeeded"
        save(admin, "jobs/call", steps={"s": {"http": f"{web.url}/other"}})
        assert "loopback" in team.run("call")["error"]

        save(owner, "connections/web", kind="rest", url=web.url)
        save(admin, "connections/web", kind="rest", url=web.url, rate=5)
        assert admin.post("/connections/web/test").status_code == 200
        save(admin, "connections/web", kind="rest", url=f"{web.url}/other")
        team.write("jobs/unrelated.yaml", "steps: {s: {sql: select 1}}")
        team("apply")
        assert owner.post("/connections/web/test").status_code == 403

        save(admin, "workspace", heartbeat=f"{web.url}/other")
        until(lambda: "The heartbeat was not received: 'heartbeat' leads to a loopback" in team.log)
        assert {asked.path for asked in web.asked} == {"/"}


def test_runs_are_started_once_filtered_and_paged(team):
    owner, key = team.user(), {"Idempotency-Key": "one"}
    first = team.ended(team.post("/jobs/good/runs", headers=key)["id"])["id"]
    assert team.post("/jobs/good/runs", headers=key)["id"] == first
    assert owner.post("/jobs/bad/runs", headers=key).status_code == 409
    failed, second = team.run("bad")["id"], team.run("good")["id"]
    page = owner.get("/runs", params={"job": "good", "limit": 1})
    assert [run["id"] for run in page.json() + owner.get(team.url + page.links["next"]["url"]).json()] == [
        second,
        first,
    ]
    assert [run["id"] for run in team.get("/runs", status="failed", limit=1)] == [failed]
    assert team.get("/runs", until="2020-01-01T00:00:00Z") == team.get("/runs", started_by="no@example.com") == []
    assert "nothing" in team.get(f"/runs/{failed}/logs")[0]["text"]
    assert 'tidemill_job_failures{workspace="main",name="bad"} 1\n' in owner.get(f"{team.url}/metrics").text


def test_every_error_has_one_shape(team):
    owner = team.user()
    answers = [
        owner.get("/nothing"),
        owner.put("/runs"),
        owner.post("/sql", content=b"{"),
        owner.post("/sql", json={"sql": " " * 5_000_001}),
        owner.get("/runs", params={"limit": 0}),
        owner.put("/jobs/good/owner", content=rb'{"email": "\ud800"}'),
    ]
    assert [(each.status_code, list(each.json())) for each in answers][:5] == [
        (status, ["error"]) for status in (404, 405, 400, 413, 422)
    ]
    assert answers[5].is_client_error
