import base64
import hmac
import json
import re

import pytest
import trustme

from tests.support.inboxes import mail_server, web_server
from tidemill.connectors.outboxes import mail
from tidemill.core.errors import BadInput, OutcomeUnknown, TidemillError

QUERY = "select * from (values ('Zoë <script>', 1200.50), ('東京', -3.00)) t(name, amount)"


def definition(connection, to=None, **options):
    if connection.get("kind", "smtp") == "smtp":
        connection, to = {"kind": "smtp", "sender": "Reports <r@example.com>"} | connection, to or "a@example.com"
    deliver = {"query": QUERY, "to": {"via": "out"} | ({"address": to} if to else {})} | options
    return json.dumps({"connections": {"out": connection}, "jobs": {"report": {"deliver": deliver}}})


def send(mill, connection, **options):
    mill.define(definition(connection, **options))
    return mill.run("report", arguments={"link": "https://example.com/file"})


@pytest.mark.parametrize("kind", ["bar", "line"])
def test_a_mail_has_a_table_a_chart_a_text_part_and_the_file_and_stays_text(mill, kind):
    chart = {"kind": kind, "x": "name", "y": "amount"}
    with mail_server() as inbox:
        send(mill, {"url": inbox.url}, title="Sälës\r\nBcc: x@example.com", message="<b>Hi</b>", chart=chart)
    [message] = inbox.messages
    assert (message["Subject"], message["Bcc"]) == ("Sälës Bcc: x@example.com", None)
    text, html = (message.get_body([part]).get_content() for part in ("plain", "html"))
    assert "Zoë <script>  1,200.50" in text
    assert "Zoë &lt;script&gt;" in html
    assert not re.search("<script|<b>Hi", html)
    assert [part["Content-ID"] for part in message.walk() if part.get_content_type() == "image/png"] == ["<chart>"] * (
        kind == "line"
    )
    [file] = message.iter_attachments()
    assert file.get_content() == '\ufeff"name","amount"\n"Zoë <script>",1200.50\n"東京",-3.00\n'


@pytest.mark.parametrize(
    ("sender", "written"),
    [
        ("Bücher <r@bücher.example>", ("Bücher", "r@xn--bcher-kva.example")),
        ('"Data, Inc." <r@example.com>', ("Data, Inc.", "r@example.com")),
    ],
)
def test_a_sender_is_written_as_mail_programs_read_it(mill, sender, written):
    with mail_server() as inbox:
        send(mill, {"url": inbox.url, "sender": sender})
    [address] = inbox.messages[0]["From"].addresses
    assert (address.display_name, address.addr_spec) == written


def test_starttls_and_sign_in(mill):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(mill.folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(mill.folder / "other.pem")
    with mail_server(certificate=authority.issue_cert("127.0.0.1"), password="p@ss word") as inbox:
        good = {"url": inbox.url.replace("//", "//me:p%40ss%20word@"), "ca_file": "ca.pem"}
        send(mill, good)
        with pytest.raises(TidemillError, match="refused the sign-in"):
            send(mill, good | {"password": "wrong"})
        with pytest.raises(TidemillError, match="not trusted"):
            send(mill, good | {"ca_file": "other.pem"})
    assert inbox.secured == [(True, True)]


def test_off_loopback_nothing_goes_without_tls(mill, monkeypatch):
    assert [mail.is_loopback(host) for host in ("localhost", "::1", "mail.example.com")] == [True, True, False]
    monkeypatch.setattr(mail, "is_loopback", lambda host: False)
    with mail_server() as inbox, pytest.raises(TidemillError, match="offers no TLS"):
        send(mill, {"url": inbox.url})
    assert inbox.messages == []


def test_a_server_that_hangs_up_on_the_message_leaves_the_outcome_unknown(mill):
    with mail_server() as inbox, pytest.raises(OutcomeUnknown):
        inbox.hang_up = True
        send(mill, {"url": inbox.url})


@pytest.mark.parametrize("address", ["a@example.com\nBcc: b@example.com", "nobody", "a@example.com b@example.com"])
def test_what_is_not_one_address_is_refused(mill, address):
    with pytest.raises(BadInput, match="is not an email address"):
        mill.define(definition({"url": "smtp://127.0.0.1"}, to=address))


def test_a_webhook_is_signed(mill):
    with web_server() as hook:
        send(mill, {"kind": "webhook", "url": hook.url, "secret": "long enough"}, format="json")
    [request] = hook.requests
    signed = f"{request.headers['Webhook-Id']}.{request.headers['Webhook-Timestamp']}.".encode() + request.body
    assert (
        request.headers["Webhook-Signature"]
        == f"v1,{base64.b64encode(hmac.digest(b'long enough', signed, 'sha256')).decode()}"
    )
    assert json.loads(base64.b64decode(json.loads(request.body)["content"]))[1] == {"name": "東京", "amount": -3}


@pytest.mark.parametrize(("answer", "error"), [((500, b""), "answered 500"), (None, "gave no answer")])
@pytest.mark.parametrize("kind", ["webhook", "chat"])
def test_a_refusal_and_a_silence_are_told_apart(mill, kind, answer, error):
    with web_server(lambda request: answer) as hook, pytest.raises(TidemillError) as failure:
        chat = {"kind": "chat", "url": hook.url.replace("http", "json")}
        send(mill, chat if kind == "chat" else {"kind": kind, "url": hook.url, "secret": "long enough"})
    assert isinstance(failure.value, OutcomeUnknown) == (answer is None)
    assert error.removeprefix("answered ") in str(failure.value)
    assert len(hook.requests) == 1


def test_chat_gets_the_rows_and_a_link_and_calls_nobody(mill):
    with web_server() as room:
        send(mill, {"kind": "chat", "url": room.url.replace("http", "json")}, message="<!channel> @everyone")
    said = json.loads(room.requests[0].body)["message"]
    assert "1,200.50" in said
    assert said.strip().endswith("https://example.com/file")
    assert not re.search("<!channel|@everyone", said)
