"""A web service on loopback whose answers a test writes."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Asked:
    method: str
    path: str
    params: dict
    headers: object
    body: bytes


@dataclass
class Service:
    url: str = ""
    # Takes an `Asked`. Returns a body, or (status, headers, body), or None to hang up.
    answer: object = None
    asked: list = field(default_factory=list)


@contextmanager
def web_service(host="127.0.0.1"):
    service = Service()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            service.asked.append(asked := Asked(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body))
            if (answer := service.answer(asked)) is None:
                self.close_connection = True
                return
            status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_POST = do_HEAD = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        service.url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()
