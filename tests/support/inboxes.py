"""A real mail server and a real web server on loopback, which keep what they are sent."""

import email
import email.policy
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.programs import free_port


class Mailbox:
    def __init__(self):
        self.messages = []
        self.secured = []
        # Addresses to turn away, once for each time that they are listed.
        self.refuse = []
        self.hang_up = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refuse:
            self.refuse.remove(address)
            return "450 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.secured.append((session.ssl is not None, bool(session.authenticated)))
        if self.hang_up:
            server.transport.abort()
        return "250 OK"

    @property
    def recipients(self):
        return sorted(message["To"] for message in self.messages)

    @property
    def subjects(self):
        return [message["Subject"] for message in self.messages]


@contextmanager
def mail_server(port=None, certificate=None, password=None, **options):
    if certificate:
        certificate.configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        options |= {"tls_context": tls, "require_starttls": True}
    if password:
        options["auth_required"] = True
        options["authenticator"] = lambda *given: AuthResult(
            success=given[-1].password == password.encode(), handled=False
        )
    mailbox = Mailbox()
    controller = Controller(mailbox, hostname="127.0.0.1", port=port or free_port(), ready_timeout=60, **options)
    controller.start()
    mailbox.url = f"smtp://127.0.0.1:{controller.port}"
    try:
        yield mailbox
    finally:
        controller.stop()


@contextmanager
def web_server(answer=lambda request: (200, b"ok")):
    """`answer` gives a status, a body and perhaps headers, or None to hang up."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(
                request := SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
            )
            if reply := answer(request):
                self.send_response(reply[0])
                for header in {"Content-Length": str(len(reply[1])), **(reply[2] if reply[2:] else {})}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply[1])

        do_GET = do_POST = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()
