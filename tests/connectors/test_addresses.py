"""The address guard, as a function and against servers of the test's own."""

import socket
import uuid
from contextlib import closing
from ipaddress import ip_network
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest

from tests.support.service import web_service
from tidemill.connectors import addresses
from tidemill.connectors.outboxes import Message
from tidemill.connectors.postgres.confined import confined_url
from tidemill.core.errors import Forbidden, TidemillError
from tidemill.spec.connections.base import parse_connection

MESSAGE = Message("id", "Subject", "Text", {})


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "127.9.9.9",
        "0.0.0.0",
        "169.254.169.254",
        "100.100.100.200",
        "::",
        "::1",
        "fe80::1%eth0",
        "fd00:ec2::254",
        "::ffff:127.0.0.1",
        "::ffff:169.254.0.1",
        "::127.0.0.1",
        "64:ff9b::7f00:1",
        "2002:7f00:1::",
    ],
)
def test_these_are_barred(address):
    assert addresses.is_barred(address)


@pytest.mark.parametrize("address", ["10.0.0.5", "192.168.1.1", "203.0.113.7", "2001:db8::1", "::ffff:10.0.0.5"])
def test_these_are_not(address):
    assert not addresses.is_barred(address)


@pytest.mark.parametrize("host", ["localhost", "127.1", "2130706433", "0x7f.1", "0"])
def test_nor_does_spelling_help(host):
    with pytest.raises(Forbidden):
        addresses.resolve("c", host)


@pytest.mark.parametrize("url", ["json://example.com, syslog://", "slack://a/b/c?%74emplate=/etc/x"])
def test_a_chat_address_that_reaches_the_host_is_the_operators(url):
    assert parse_connection({"kind": "chat", "url": url}).reaches_host


@pytest.fixture
def inside():
    with web_service("127.0.0.2") as service:
        service.answer = lambda asked: []
        yield service
        assert service.asked == []


@pytest.fixture
def outside(monkeypatch):
    """A server that the guard takes for one elsewhere."""
    monkeypatch.setattr(addresses, "BARRED", [ip_network("127.0.0.2/32")])
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with web_service() as service:
        yield service


def use(mill, definition):
    mill.define(f"connections: {{c: {definition}}}")
    mill.workspace.guarded = ["c"]
    if "outbox" in mill.workspace.connection("c").connectors:
        return mill.workspace.connect("c", "outbox").send(MESSAGE, "ann@example.com")
    with closing(mill.workspace.connect("c", "source")) as source:
        return source.test()


BY_HTTP = [
    "{kind: rest, url: 'http://HOST'}",
    "{kind: files, url: 'http://HOST/a.csv'}",
    "{kind: files, url: 's3://b', endpoint_url: 'http://HOST'}",
    "{kind: chat, url: 'json://HOST'}",
    "{kind: webhook, url: 'http://HOST', secret: long-enough}",
]
OTHERS = [
    "{kind: smtp, url: 'smtp://HOST', sender: a@example.com}",
    "{kind: postgres, url: 'postgresql://ann@HOST/db'}",
    "{kind: mysql, url: 'mysql://ann@HOST/db'}",
]


@pytest.mark.parametrize("definition", BY_HTTP + OTHERS)
def test_no_kind_of_connection_reaches_loopback(mill, inside, definition):
    with pytest.raises(Forbidden, match="loopback or link-local"):
        use(mill, definition.replace("HOST", inside.url[7:]))


@pytest.mark.parametrize("definition", BY_HTTP)
def test_nor_by_a_redirect(mill, inside, outside, definition, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    outside.answer = lambda asked: (307, {"Location": inside.url}, b"")
    with pytest.raises(TidemillError):
        use(mill, definition.replace("HOST", outside.url[7:]))
    assert outside.asked


def test_nor_when_the_name_changes_its_address(mill, inside, outside, monkeypatch):
    places, look_up = [urlsplit(each.url) for each in (inside, outside)], socket.getaddrinfo

    def changing(*_, **__):
        place = places.pop()
        return look_up(place.hostname, place.port, type=socket.SOCK_STREAM)

    monkeypatch.setattr(socket, "getaddrinfo", changing)
    outside.answer = lambda asked: (307, {"Location": "/again", "Connection": "close"}, b"")
    with pytest.raises(Forbidden):
        use(mill, "{kind: rest, url: 'http://changing.invalid'}")
    assert len(outside.asked) == 1


def test_a_guests_job_may_use_the_operators_connection_but_not_leave_it(mill, inside, outside):
    outside.answer = lambda asked: {}
    mill.define(f"""
        connections: {{c: {{kind: rest, url: '{outside.url}'}}}}
        jobs:
          within: {{steps: {{s: {{http: {{connection: c, url: /go}}}}}}}}
          beyond: {{steps: {{s: {{http: {{connection: c, url: '{inside.url}'}}}}}}}}
          bare: {{steps: {{s: {{http: '{inside.url}'}}}}}}
    """)
    addresses.BARRED.append(ip_network("127.0.0.1/32"))
    mill.run("within", guarded=True)
    for job in ("beyond", "bare"):
        with pytest.raises(Forbidden):
            mill.run(job, guarded=True)


def test_chat_does_not_sign_in_with_the_operators_netrc(mill, outside, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login operator password private")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    outside.answer = lambda asked: {}
    use(mill, f"{{kind: chat, url: 'json://{outside.url[7:]}'}}")
    assert "Authorization" not in outside.asked[0].headers


def test_s3_works_through_the_guard(mill, outside, s3_bucket, tmp_path):
    place = f"url: 's3://{s3_bucket.name}', endpoint_url: '{s3_bucket.server.endpoint}'"
    use(mill, f"{{kind: files, {place}, access_key: a, secret_key: none}}")
    bucket = mill.workspace.connect("c", "folder")
    with bucket.write("a.csv") as file:
        file.write(content := b"id\n" * 500_000)
    assert bucket.fetch(bucket.list("*")[0], tmp_path).read_bytes() == content


def test_postgres_is_lent_nothing_of_the_machines(mill, outside, postgres_url, tmp_path, monkeypatch):
    user = f"u{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"create user {user} password 'a b+c'")
        with open(admin.execute("show hba_file").fetchone()[0], "r+") as rules:  # noqa: PTH123
            rest = rules.read()
            rules.seek(0)
            rules.write(f"host all {user} all scram-sha-256\n{rest}")
        admin.execute("select pg_reload_conf(), pg_sleep(0.2)")
    (tmp_path / "pgpass").write_text("*:*:*:*:a b+c\n")
    (tmp_path / "pgpass").chmod(0o600)
    for name, value in {"PGPASSWORD": "a b+c", "PGPASSFILE": tmp_path / "pgpass", "PGHOSTADDR": "127.0.0.2"}.items():
        monkeypatch.setenv(name, str(value))
    server = postgres_url.partition("@")[2]
    assert "PostgreSQL" in use(mill, f"{{kind: postgres, url: 'postgresql://{user}:a%20b+c@{server}'}}")
    with closing(mill.workspace.warehouse("c")) as warehouse:
        assert warehouse.query("select current_user::text as u")["u"].to_pylist() == [user]
    with pytest.raises(TidemillError, match="no password supplied"):
        use(mill, f"{{kind: postgres, url: 'postgresql://{user}@{server}'}}")


@pytest.mark.parametrize("tail", ["?host=/tmp", "#?host=/tmp&sslkey=/k", "?service=s&passfile=/p&sslkey=/k"])
def test_no_option_leads_libpq_elsewhere(tail):
    options = parse_qs(urlsplit(confined_url("c", f"postgresql://ann@203.0.113.7/db{tail}")).query)
    assert options["host"] == options["hostaddr"] == ["203.0.113.7"]
    assert not {"service", "sslkey"} & set(options) and options["passfile"] != ["/p"]
