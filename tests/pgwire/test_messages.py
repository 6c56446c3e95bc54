"""Bytes that no driver would send."""

import random
import socket
import struct
import subprocess
import sys
from contextlib import suppress

import psycopg
import pytest
import trustme

from tidemill.pgwire import messages
from tidemill.pgwire.parameters import as_literal
from tidemill.pgwire.text import words
from tidemill.pgwire.types import BY_ARRAY_OID, BY_OID


def framed(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


GOOD = [
    (b"Q", b"select oid from pg_catalog.pg_class where pg_table_is_visible('t'::regclass); show timezone\0"),
    (b"P", b"s\0select $1::int, $2\0" + struct.pack("!hii", 2, 23, 1700)),
    (b"D", b"Ss\0"),
    (b"B", b"p\0s\0" + struct.pack("!hhhiiihhhhhhh", 1, 1, 2, 4, 7, 10, 1, 0, 0, 0, 5, 1, 1)),
    (b"D", b"Pp\0"),
    (b"E", b"p\0" + struct.pack("!i", 1)),
    (b"C", b"Ss\0"),
    (b"S", b""),
]


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(data))
        data[at : at + rng.choice([0, 1, 1, 4])] = rng.choice([b"", b"\0", b"\xff" * 4, b"(", rng.randbytes(1)])
    return bytes(data)


def exchange(served, data, *, leave=True):
    """All that the endpoint says before it hangs up. It may stop the queries of a client that leaves at once."""
    said = b""
    with socket.create_connection(("127.0.0.1", served.port), timeout=20) as client, suppress(ConnectionError):
        client.sendall(data)
        if leave:
            with suppress(OSError):  # it may have hung up already
                client.shutdown(socket.SHUT_WR)
        while piece := client.recv(65_536):
            said += piece
    return said


def greeting(served):
    login = served.login()
    start = struct.pack("!i", 3 << 16) + f"user\0{login['user']}\0database\0main\0\0".encode()
    return framed(b"", start) + framed(b"p", login["password"].encode() + b"\0")


def test_the_parser_refuses_what_it_cannot_read():
    rng, outcomes = random.Random(1), []
    for _ in range(20_000):
        kind, body = rng.choice(GOOD)
        try:
            outcomes.append(messages.parse(kind, mutated(rng, body)))
        except messages.Refused as error:
            assert error.code in ("08P01", "22021")
    assert 1000 < len(outcomes) < 19_000


def test_any_parameter_is_one_literal_or_refused():
    rng, accepted = random.Random(2), 0
    seeds = [
        b"12.5",
        b'{1,"a\'",NULL}',
        b"\\x00",
        bytes(4),
        bytes(8),
        bytes(16),
        struct.pack("!7i", 1, 0, 23, 1, 1, 4, 7),
    ]
    for _ in range(20_000):
        oid, value = rng.choice([0, 9999, *BY_OID, *BY_ARRAY_OID]), mutated(rng, rng.choice(seeds))
        with suppress(messages.Refused):
            literal = as_literal(value + rng.choice([b"", b"';"]), oid, rng.random() < 0.5, "duckdb")
            assert ";" not in words(literal)
            accepted += 1
    assert accepted > 1000


def test_the_endpoint_outlives_garbled_conversations(served):
    rng, hello = random.Random(3), greeting(served)
    whole = exchange(served, hello + b"".join(framed(*message) for message in GOOD) + framed(b"X", b""), leave=False)
    assert b"SERROR" not in whole
    assert framed(b"D", struct.pack("!hiiihhhhh", 2, 4, 7, 10, 1, 0, 0, 0, 5)) in whole
    for _ in range(50):
        exchange(served, mutated(rng, hello))
    for _ in range(200):
        sent = [framed(kind, mutated(rng, body) if rng.random() < 0.2 else body) for kind, body in GOOD]
        if rng.random() < 0.3:
            sent = [mutated(rng, each) if rng.random() < 0.1 else each for each in rng.choices(sent, k=8)]
        exchange(served, hello + b"".join(sent))
    assert "Traceback" not in served.project.log
    with served.connect() as db:
        assert db.execute("select 1").fetchone() == (1,)


def test_a_long_message_is_refused_before_it_is_read(served):
    assert b"over 10,000 bytes" in exchange(served, struct.pack("!i", 20_000))
    assert b"over 4,000,000 bytes" in exchange(served, greeting(served) + b"Q" + struct.pack("!i", 2**31 - 1))


ANOTHER_MACHINE = """
import socket, sys
from pathlib import Path
from tidemill.home import Home
from tidemill.store.database import open_state
open_state(home := Home(Path(sys.argv[1])))
from tidemill.pgwire.endpoint import Endpoint
from tidemill.pgwire.messages import Channel
from tidemill.pgwire.tls import tls_context
listener = socket.create_server(("127.0.0.1", 0))
endpoint = Endpoint(listener, tls_context(home, "127.0.0.1"))
print(listener.getsockname()[1], "pyarrow" in sys.modules, flush=True)
for _ in range(2):
    endpoint.attend(Channel(listener.accept()[0]), local=False)
"""


def test_other_machines_need_tls_and_see_the_operators_certificate(served, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "ours.pem")
    env = served.project.env | {"TIDEMILL_SQL_CERT": str(tmp_path / "ours.pem")}
    command = [sys.executable, "-c", ANOTHER_MACHINE, served.project.folder]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            port, loaded_arrow = process.stdout.readline().split()
            assert loaded_arrow == "False"
            with pytest.raises(psycopg.OperationalError, match="need TLS"):
                served.connect(port=port, sslmode="disable")
            with served.connect(port=port, sslmode="verify-full", sslrootcert=tmp_path / "ca.pem") as db:
                assert db.execute("select 1").fetchone() == (1,)
        finally:
            process.kill()
