"""Who may use each route and each kind of statement. A new route needs a line here, or the walk fails.

A line gives the least role and, if the route needs one, a body: JSON for the API, a form for a page. A part in <>
takes its value from `VALUES`, or from the line's own. Aim a line that destroys something at what does not exist.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.support.project import PASSWORD

VALUES = {"workspace": "main", "id": 1, "job": "shop", "name": "shop", "table": "orders", "section": "jobs"}
VALUES |= {"email": "nobody@example.com", "token": "wrong"}


def line(least, body=None, **values):
    """`least` is anyone, user (any who is signed in), member, admin or owner, or secret: no role is enough."""
    return least, body, VALUES | values


ANYONE, USER, MEMBER, ADMIN, OWNER, SECRET = map(line, ("anyone", "user", "member", "admin", "owner", "secret"))
SPAN = {"first": "2020-01-01T00:00:00Z", "last": "2020-01-01T00:00:00Z"}
JOB_FORMS = ("new", "<name>/", "<name>/edit", "<name>/settings", "<name>/versions", "<name>/remove")

# Under /w/<workspace>/.
PAGES = {
    "GET ": MEMBER,
    "GET schedule": MEMBER,
    "GET when": MEMBER,
    "GET sql/names": MEMBER,
    "GET runs": MEMBER,
    "POST runs/ack": line("admin", {"run": 1}),
    "POST runs/children": ADMIN,
    "GET runs/<id>": MEMBER,
    "GET runs/<id>/log": MEMBER,
    "GET runs/<id>/report": MEMBER,
    "POST runs/<id>/cancel": ADMIN,
    "POST runs/<id>/retry": ADMIN,
    "POST runs/<id>/ack": ADMIN,
    "POST runs/<id>/refetch": line("admin", id=999),
    "GET extracts/<id>": MEMBER,
    "GET extracts/<id>/file": MEMBER,
    "GET jobs": MEMBER,
    "POST jobs/selected": ADMIN,
    **{f"GET jobs/{page}": MEMBER for page in ("<name>/history", "<name>/yaml", *JOB_FORMS)},
    **{f"POST jobs/{page}": line("admin", name="none") for page in JOB_FORMS},
    "POST jobs/<name>/link": ADMIN,
    "POST jobs/<name>/remove-step": ADMIN,
    "POST jobs/<name>/cursor": ADMIN,
    "POST jobs/<name>/run": line("admin", name="none"),
    "POST jobs/<name>/pause": ADMIN,
    "POST jobs/<name>/resume": ADMIN,
    "POST jobs/<name>/when": ADMIN,
    "GET models": MEMBER,
    "GET models/new": MEMBER,
    "POST models/new": ADMIN,
    "GET models/<name>/edit": line("member", name="sales.raw"),
    "POST models/<name>/edit": line("admin", name="sales.raw"),
    "POST models/<name>/cache": ADMIN,
    "POST models/<name>/remove": ADMIN,
    "GET connections": MEMBER,
    "GET connections/new": MEMBER,
    "POST connections/new": ADMIN,
    "GET connections/<name>/edit": MEMBER,
    "POST connections/<name>/edit": line("admin", name="none"),
    "POST connections/<name>/test": ADMIN,
    "POST connections/<name>/remove": line("admin", name="none"),
    "POST uploads": ADMIN,
    "POST uploads/remove": ADMIN,
    "GET sql": MEMBER,
    "POST sql/queries": line("member", {"sql": "select 1"}),
    "POST sql/queries/<id>/cancel": MEMBER,
    "GET sql/queries/<id>/file": MEMBER,
    "GET search": MEMBER,
    "POST guide/hide": MEMBER,
    "GET settings": MEMBER,
    "POST settings": ADMIN,
    "POST settings/children": OWNER,
    "POST settings/delete": OWNER,
    "GET settings/budget": MEMBER,
    "POST settings/budget": ADMIN,
    "GET settings/members": MEMBER,
    "POST settings/members/role": OWNER,
    "POST settings/members/remove": OWNER,
    "POST settings/invitations": OWNER,
    "POST settings/invitations/revoke": OWNER,
    "GET settings/workers": MEMBER,
    "GET settings/tokens": MEMBER,
    "POST settings/tokens/new": MEMBER,
    "POST settings/tokens/<id>/revoke": line("member", id=999),
    "GET settings/audit": MEMBER,
    "GET settings/account": MEMBER,
    "POST settings/account/profile": MEMBER,
    "POST settings/account/password": line("member", {"old": PASSWORD, "new": ""}),
}
# Under /api/v1/workspaces/<workspace>.
OPERATIONS = {
    "GET ": MEMBER,
    "DELETE ": OWNER,
    "POST /children": line("owner", {"name": "main"}),
    "GET /members": MEMBER,
    "PUT /members/<email>": line("owner", {"role": "owner"}),
    "DELETE /members/<email>": OWNER,
    "GET /invitations": MEMBER,
    "POST /invitations": line("owner", {"email": "new@example.com"}),
    "DELETE /invitations/<email>": OWNER,
    "GET /audit": MEMBER,
    "GET /usage": MEMBER,
    "GET /alerts": MEMBER,
    "GET /forecast": MEMBER,
    "GET /definitions": MEMBER,
    "GET /definitions/workspace": MEMBER,
    "PUT /definitions/workspace": line("admin", {"definition": {}, "stamp": "stale"}),
    "GET /definitions/<section>": line("member", section="connections"),
    "GET /definitions/<section>/<name>": MEMBER,
    "PUT /definitions/<section>/<name>": line("admin", {"definition": {}}),
    "DELETE /definitions/<section>/<name>": line("admin", name="none"),
    "POST /connections/<name>/test": ADMIN,
    "GET /connections/<name>/tables": ADMIN,
    "POST /connections/<name>/columns": line("admin", {"table": "orders"}),
    "POST /connections/<name>/preview": line("admin", {"table": "orders"}),
    "GET /uploads": MEMBER,
    "PUT /uploads/<name>": ADMIN,
    "DELETE /uploads/<name>": ADMIN,
    "GET /jobs": MEMBER,
    "GET /jobs/<job>": MEMBER,
    "GET /jobs/<job>/versions": MEMBER,
    "POST /jobs/<job>/runs": line("admin", job="none"),
    "POST /jobs/<job>/backfill": line("admin", SPAN),
    "DELETE /jobs/<job>/backfill": ADMIN,
    "POST /jobs/<job>/pause": ADMIN,
    "POST /jobs/<job>/resume": ADMIN,
    "PUT /jobs/<job>/owner": line("admin", {"email": "admin@example.com"}),
    "POST /jobs/<job>/webhook": ADMIN,
    "GET /jobs/<job>/impact": MEMBER,
    "POST /jobs/<job>/effect": line("member", {}),
    "GET /jobs/<job>/search": MEMBER,
    "POST /jobs/<job>/preview": MEMBER,
    "POST /jobs/<job>/test": ADMIN,
    "GET /jobs/<job>/cursors": MEMBER,
    "PUT /jobs/<job>/cursors/<table>": line("admin", {"cursor": "1"}),
    "DELETE /jobs/<job>/cursors/<table>": ADMIN,
    "GET /runs": MEMBER,
    "GET /runs/<id>": MEMBER,
    "GET /runs/<id>/logs": MEMBER,
    "GET /runs/<id>/pace": MEMBER,
    "GET /runs/<id>/report": MEMBER,
    "GET /runs/<id>/extracts": MEMBER,
    "POST /runs/<id>/cancel": ADMIN,
    "POST /runs/<id>/retry": ADMIN,
    "POST /runs/<id>/ack": ADMIN,
    "POST /runs/<id>/refetch": line("admin", id=999),
    "GET /extracts/<id>/rows": MEMBER,
    "GET /extracts/<id>/file": MEMBER,
    "POST /sql": line("member", {"sql": "select 1"}),
    "POST /sql/test": line("admin", {"sql": "select 1"}),
    "GET /caches": MEMBER,
}
ROUTES = {
    "GET /healthz": ANYONE,
    "GET /metrics": USER,
    "GET /": USER,
    "GET /sign-in": ANYONE,
    "POST /sign-in": ANYONE,
    "GET /link/<token>": SECRET,
    "POST /link/<token>": SECRET,
    "GET /invitation/<token>": SECRET,
    "POST /invitation/<token>": SECRET,
    "GET /reset": ANYONE,
    "POST /reset": ANYONE,
    "GET /reset/<token>": SECRET,
    "POST /reset/<token>": SECRET,
    "GET /api/v1/": SECRET,
    "GET /api/v1/docs": ANYONE,
    "GET /api/v1/openapi.json": ANYONE,
    "POST /api/v1/hooks/<workspace>/<job>": SECRET,
    "GET /api/v1/reports/<token>": SECRET,
    "GET /api/v1/me": USER,
    "PATCH /api/v1/me": line("user", {}),
    "PUT /api/v1/me/password": line("user", {"old": PASSWORD, "new": ""}),
    "GET /api/v1/me/tokens": USER,
    "POST /api/v1/me/tokens": line("user", {}),
    "DELETE /api/v1/me/tokens/<id>": line("user", id=999),
    "GET /api/v1/workspaces": USER,
    **{key.replace(" ", " /w/<workspace>/"): value for key, value in PAGES.items()},
    **{key.replace(" ", " /api/v1/workspaces/<workspace>"): value for key, value in OPERATIONS.items()},
    # Last, since it ends the session.
    "POST /sign-out": ANYONE,
}
STATEMENTS = {
    "select * from raw.orders": "member",
    "describe raw.orders": "member",
    "cache view sales.orders": "admin",
    "refresh cache sales.orders": "admin",
    "drop cache if exists sales.orders": "admin",
    "create or replace table raw.scratch as select 1 as n": "admin",
    "insert into raw.scratch values (2)": "admin",
    "with gone as (select 1) delete from raw.scratch": "admin",
    "select 1; drop table raw.scratch": "admin",
}


def path_of(route, values):
    return route.replace("<", "{").replace(">", "}").format(**values)


def discover():
    """Every route that the server has, from its own tables. Django is set up once a process, hence another."""
    printed = subprocess.check_output([sys.executable, "-m", __name__], cwd=Path(__file__).parents[2])
    return set(json.loads(printed))


def visitor(project, email=None):
    """A client with a CSRF token and, for a user, both a session and an API token."""
    client = httpx.Client(base_url=project.url, trust_env=False, timeout=60)
    client.get("/sign-in")
    if email:
        client.headers["Authorization"] = f"Bearer {(token := project('token', 'create', email).stdout.strip())}"
        client.token = token
        assert submit(client, "/sign-in", email=email, password=PASSWORD).status_code == 302
    return client


def submit(client, path, method="POST", **form):
    csrf = next(value for name, value in client.cookies.items() if name.endswith("_csrf"))
    return client.request(method, path, data=form, headers={"X-CSRFToken": csrf})


if __name__ == "__main__":
    import re

    from django.urls import get_resolver

    from tidemill.home import Home
    from tidemill.server.settings import web_settings
    from tidemill.store.database import open_state

    def leaves(resolver, prefix):
        for each in resolver.url_patterns:
            route = prefix + re.sub(r"<\w+:", "<", str(each.pattern))
            yield from leaves(each, route) if hasattr(each, "url_patterns") else [route]

    with tempfile.TemporaryDirectory() as folder:
        open_state(Home(Path(folder)), **web_settings(Home(Path(folder)), "127.0.0.1"))
        print(json.dumps(list(leaves(get_resolver(), "/"))))
