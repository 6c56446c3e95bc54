"""Every route, operation and statement, as everyone."""

import re
import subprocess
import sys

import psycopg
import pytest

from tests.support.project import PASSWORD
from tests.support.routes import ROUTES, STATEMENTS, discover, path_of, submit, visitor
from tidemill.spec.statements import FORMS

RANKS = ["anyone", "user", "member", "admin", "owner"]
# The outsider owns a workspace under this one.
PEOPLE = {"anonymous": "anyone", "outsider": "user", "member": "member", "admin": "admin", "owner": "owner"}
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@pytest.fixture(scope="module")
def team(module_project):
    project = module_project
    project.write("data/orders.csv", "id,amount\n1,2\n")
    project.define("""
        connections: {shop: {kind: files, path: data}}
        models:
          sales.raw: {kind: mapping, sql: select * from raw.orders}
          sales.orders: {sql: select * from sales.raw}
        jobs: {shop: {sync: {from: shop, tables: [orders]}}}
    """)
    project("run", "shop")
    project("workspace", "add", "other")
    for who in list(PEOPLE)[:0:-1]:
        place, role = ("other", "owner") if who == "outsider" else ("main", who)
        adding = ("user", "add", f"{who}@example.com", "--role", role, "--password-stdin")
        project("--workspace", place, *adding, stdin=PASSWORD)
    project.up("--sql-port", 0)
    project.clients = {who: visitor(project, who != "anonymous" and f"{who}@example.com") for who in PEOPLE}
    yield project
    assert "Traceback" not in project.log, project.log


def ask(client, method, route, body, values):
    path = path_of(route, values)
    if path.startswith("/api/"):
        return client.request(method, path, json=body)
    return submit(client, path, method, **body or {})


def verdict(response):
    if response.status_code == 401 or "/sign-in?" in response.headers.get("Location", ""):
        return "sign in"
    if response.status_code == 404 and "You have no workspace" in response.text:
        return "hidden"
    # A malformed request would prove nothing, as it is refused before the role is looked at.
    return {403: "forbidden", 405: "no such method", 422: "malformed", 500: "crash"}.get(response.status_code, "let in")


def expected(who, least):
    if RANKS.index(PEOPLE[who]) >= RANKS.index(least):
        return "let in"
    return {"anonymous": "sign in", "outsider": "hidden"}.get(who, "forbidden")


def test_every_route_has_an_expectation(team):
    known = {key.split()[1]: value for key, value in ROUTES.items()}
    assert discover() == set(known), "Add a line for each new route to tests/support/routes.py."
    unlisted = [
        f"{method} {route}"
        for route, (least, _, values) in known.items()
        for method in METHODS
        if f"{method} {route}" not in ROUTES
        and least not in ("anyone", "secret")
        and verdict(ask(team.clients["owner"], method, route, None, values)) != "no such method"
    ]
    # The home page only redirects, whatever the method.
    assert [key for key in unlisted if not key.endswith(" /")] == []


@pytest.mark.parametrize("who", PEOPLE)
def test_each_route_lets_in_only_its_roles(team, who):
    wrong = {}
    for key, (least, body, values) in ROUTES.items():
        response = ask(team.clients[who], *key.split(), body, values)
        if least == "secret":
            if response.status_code not in (403, 404):
                wrong[key] = response.status_code
        elif verdict(response) != expected(who, least):
            wrong[key] = verdict(response)
    assert wrong == {}


def test_an_id_from_another_workspace_finds_nothing(team):
    for key, (_, body, values) in ROUTES.items():
        if key.startswith(("GET /api/v1/workspaces", "POST /api/v1/workspaces")) and "<id>" in key:
            response = ask(team.clients["outsider"], *key.split(), body, values | {"workspace": "other", "id": 1})
            assert response.status_code == 404, key


@pytest.mark.parametrize("who", PEOPLE)
def test_each_statement_runs_only_for_its_roles(team, who):
    assert set(FORMS) <= {statement.split()[0] for statement in STATEMENTS}
    client, port = team.clients[who], re.search(r"on port (\d+)", team.log)[1]
    login = {"user": f"{who}@example.com", "password": getattr(client, "token", "none"), "dbname": "main"}

    def at_the_endpoint(sql):
        try:
            with psycopg.connect(host="127.0.0.1", port=port, autocommit=True, **login) as connection:
                connection.execute(sql)
        except psycopg.Error as error:
            signs = {"do not match": "sign in", "no workspace": "hidden", "Only owners and admins": "forbidden"}
            return next((said for sign, said in signs.items() if sign in str(error)), str(error))
        return "let in"

    def by_the_api(sql):
        response = client.post("/api/v1/workspaces/main/sql", json={"sql": sql})
        return response.text if response.status_code == 400 else verdict(response)

    for door in (at_the_endpoint, by_the_api):
        assert {sql: door(sql) for sql in STATEMENTS} == {sql: expected(who, role) for sql, role in STATEMENTS.items()}


def test_the_api_keeps_to_its_description(team, tmp_path):
    """As a member, who can change nothing and make the server reach nothing."""
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.workspace" = "main"\n"path.job" = "shop"\n')
    fuzz(team, tmp_path, "member", "--include-method", "GET")


def test_no_request_crashes_the_api(team, tmp_path):
    """As the owner of an empty workspace. Definitions are left out, since a made-up address must not be tried."""
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.workspace" = "other"\n')
    spared = "delete_workspace|save_definition|save_settings|change_password|revoke_token|^(get|list)_"
    fuzz(team, tmp_path, "outsider", "--exclude-operation-id-regex", spared)


def fuzz(team, folder, who, *choice):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    options = ["--seed", "1", "--max-examples", "8", "--phases", "fuzzing", "--checks", checks, *choice]
    token = ["--header", f"Authorization: Bearer {team.clients[who].token}"]
    ran = subprocess.run(
        [*command, f"{team.url}/api/v1/openapi.json", *options, *token], cwd=folder, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
