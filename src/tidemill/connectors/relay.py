"""An HTTP proxy inside this process, which puts the address guard in front of Arrow's S3 client.

That client resolves names and follows redirects in C++, where the guard cannot see it.
"""

import select
import socket
import threading
from contextlib import suppress
from functools import cache
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from tidemill.connectors.addresses import guard
from tidemill.core.errors import Forbidden

CONNECT_SECONDS, SILENT_SECONDS = 15, 120
LONGEST_LINE = 16_384


class _Tunnel(StreamRequestHandler):
    """A connection goes to the host that its first request names, whatever later ones say."""

    rbufsize = 0
    timeout = SILENT_SECONDS

    def handle(self) -> None:
        with suppress(OSError, ValueError):
            first = self.rfile.readline(LONGEST_LINE)
            method, target, _ = first.decode().split()
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            try:
                with guard(target):
                    far = socket.create_connection((url.hostname or "", url.port or 80), CONNECT_SECONDS)
            except Forbidden:
                self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                return
            with far:
                far.settimeout(SILENT_SECONDS)
                if method == "CONNECT":
                    while self.rfile.readline(LONGEST_LINE).strip():
                        pass
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    far.sendall(first)
                _pump(self.connection, far)


def _pump(near: socket.socket, far: socket.socket) -> None:
    ends, poll = {near.fileno(): (near, far), far.fileno(): (far, near)}, select.poll()
    for descriptor in ends:
        poll.register(descriptor, select.POLLIN)
    while events := poll.poll(SILENT_SECONDS * 1000):
        for source, target in (ends[descriptor] for descriptor, _ in events):
            if not (data := source.recv(1 << 18)):
                return
            target.sendall(data)


@cache
def relay_url() -> str:
    server = ThreadingTCPServer(("127.0.0.1", 0), _Tunnel)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, name="relay", daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}"
