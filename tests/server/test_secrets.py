"""A marker in every secret field, and servers that say back whatever they are sent."""

import json
import socketserver
import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.inboxes import mail_server
from tests.support.programs import until
from tests.support.routes import ROUTES, path_of, visitor
from tests.support.service import web_service
from tidemill.spec.connections.base import connection_kinds

MARKER = "M4RKER"


def secret(field):
    return f"{MARKER}-{field}-0123456789"


def connections(web, mail, silent):
    oauth2 = {"token_url": web, "client_id": "id", "client_secret": secret("client"), "send_in": "body"}
    bucket = {"url": "s3://b", "endpoint_url": web, "access_key": "ann", "secret_key": secret("s3")}
    tap = {"command": "sh tap.sh", "config": {"api_token": secret("config")}, "env": {"KEY": secret("env")}}
    return {
        "pg": {"kind": "postgres", "url": f"postgresql://ann:{secret('pg')}@{silent}/db"},
        "my": {"kind": "mysql", "url": f"mysql://ann:{secret('my')}@{silent}/db"},
        "shop": {"kind": "rest", "url": web, "auth": {"bearer": secret("bearer")}, "headers": {"X": secret("x")}},
        "basic": {"kind": "rest", "url": web, "auth": {"basic": {"user": "ann", "password": secret("basic")}}},
        "keyed": {"kind": "rest", "url": web, "auth": {"api_key": {"param": "k", "value": secret("key")}}},
        "oauth": {"kind": "rest", "url": web, "auth": {"oauth2": oauth2}},
        "linked": {"kind": "files", "url": f"{web}/a.csv?token={secret('query')}", "headers": {"X": secret("h")}},
        "bucket": {"kind": "files", **bucket},
        "tap": {"kind": "singer", **tap},
        "mail": {"kind": "smtp", "url": mail, "sender": "a@example.com", "user": "ann", "password": secret("smtp")},
        "hook": {"kind": "webhook", "url": web, "secret": secret("hook")},
        "chat": {"kind": "chat", "url": f"{web.replace('http', 'json')}/{secret('chat')}"},
    }


def secret_fields(schema):
    for model in (schema, *schema.get("$defs", {}).values()):
        for name, field in model.get("properties", {}).items():
            if "writeOnly" in json.dumps(field):
                yield name


def marked_fields(value):
    for name, item in value.items() if isinstance(value, dict) else ():
        if MARKER in str(item):
            yield from (name, *marked_fields(item))


def test_every_secret_field_is_marked():
    defined = connections("http://web", "smtp://mail", "silent").values()
    for kind, definition in connection_kinds.all().items():
        marked = {name for each in defined if each["kind"] == kind for name in marked_fields(each)}
        assert set(secret_fields(definition.model_json_schema())) <= marked, kind


@pytest.fixture
def servers():
    with ExitStack() as stack:
        web, inbox = stack.enter_context(web_service()), stack.enter_context(mail_server())
        web.answer = lambda asked: (401, {}, f"{asked.path} {asked.params} {asked.body} {asked.headers}".encode())
        silent = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler))
        threading.Thread(target=silent.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(silent.shutdown)
        yield web, inbox, f"127.0.0.1:{silent.server_address[1]}"


def test_the_marker_is_found_nowhere(project, servers, tmp_path):
    web, inbox, silent = servers
    defined = connections(web.url, inbox.url, silent)
    tables = {name: {"path": "/t"} for name in ("shop", "basic", "keyed", "oauth")}
    tables |= {"linked": {"path": "a.csv"}, "bucket": {}, "tap": {}}
    jobs = {name: {"sync": {"from": name, "tables": {"orders": table}}} for name, table in tables.items()}
    recipients = [{"via": "hook"}, {"via": "chat"}, {"via": "mail", "address": "b@example.com"}]
    jobs["report"] = {"deliver": {"query": "select 1 as n", "to": recipients}}
    jobs["script"] = {"steps": {"say": {"shell": "cat tidemill.yaml; false"}}}
    alerts = {"alerts": [*recipients, {"via": "relay", "address": "b@example.com"}]}
    relay = {"relay": {"kind": "smtp", "url": inbox.url, "sender": "a@example.com"}}
    project.define(json.dumps({"workspace": alerts, "connections": defined | relay, "jobs": jobs}))
    project.write("tap.sh", 'echo "$KEY" >&2; cat "$2" >&2; exit 1')
    project.env["AWS_EC2_METADATA_DISABLED"] = "true"

    said = [project("apply").stdout]
    api = project.up().user()
    for name, definition in defined.items():
        said.append(api.put(f"/definitions/connections/{name}2", json={"definition": definition}).raise_for_status())
        said.append(api.put(f"/definitions/connections/{name}3", json={"definition": definition | {"kind": "sqlite"}}))
        said += [api.post(f"/connections/{name}/test"), api.get(f"/definitions/connections/{name}")]
    for row in (0, 4_000_000):  # at once, and while the rows stream
        sql = f"select if(range < {row}, '1', '{secret('pg')}')::int as n from range({row} + 1)"
        said.append(api.post("/sql", json={"sql": sql}))
        assert "Could not convert" in said[-1].text
    runs = [project.ended(run) for run in [project.trigger(job) for job in jobs]]
    assert {run["status"] for run in runs} == {"failed"}
    until(lambda: len(inbox.messages) >= len(runs))
    with closing(visitor(project, "owner@example.com")) as owner:
        for key, (_, _, values) in ROUTES.items():
            for run in runs if "<id>" in key else runs[:1]:
                if key.startswith("GET "):
                    said.append(owner.get(path_of(key[4:], values | {"id": run["id"]})))
    project("backup", tmp_path / "backup.tar")
    assert project.down() == 0
    said += [project("export").stdout, project("doctor", status=1).stdout, project.log]
    said += [message.get_body(("plain",)).get_content() for message in inbox.messages]

    assert any(MARKER in str(asked.headers) for asked in web.asked)
    assert [text for text in (getattr(each, "text", each) for each in said) if MARKER in text] == []
    files = [tmp_path / "backup.tar", *filter(lambda path: path.is_file(), (project.folder / ".tidemill").rglob("*"))]
    assert [file for file in files if MARKER.encode() in file.read_bytes()] == []
