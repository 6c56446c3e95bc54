"""The start of a connection: TLS, then who is asking, or else a request to cancel."""

import ssl
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from tidemill.actions.actor import Actor
from tidemill.actions.people import actor_for_token
from tidemill.core.errors import NotFound
from tidemill.pgwire.messages import MAX_GREETING, Body, Channel, Fatal, malformed, string
from tidemill.store.models import Workspace

CANCEL, TLS, GSSAPI = 80877102, 80877103, 80877104
CLEAR_PASSWORD = 3


class CancelRequest(NamedTuple):
    key: bytes


@dataclass
class Credentials:
    email: str
    workspace: str
    token: str = field(repr=False)
    options: dict[str, str]

    def check(self) -> tuple[Actor, Workspace]:
        """Before every statement, so that access ends when the token or the membership does."""
        actor = actor_for_token(self.token, "pgwire")
        if not (actor and actor.user and actor.user.email == self.email.strip().lower()):
            raise Fatal(
                "28P01",
                "The user is your email address and the password is an API token, and these do not match. "
                "`tidemill token create EMAIL` makes one.",
            )
        try:
            return actor, actor.workspace(self.workspace)
        except NotFound as error:
            names = ", ".join(workspace.name for workspace in actor.workspaces())
            raise Fatal("3D000", f"{error} The database is one of: {names}." if names else str(error)) from None


def greet(channel: Channel, tls: ssl.SSLContext, *, local: bool) -> Credentials | CancelRequest:
    offered = {TLS, GSSAPI}
    while (code := (body := Body(channel.body(MAX_GREETING))).long()) in offered:
        offered.remove(code)
        channel.socket.sendall(b"S" if code == TLS else b"N")
        if code == TLS:
            channel.socket = tls.wrap_socket(channel.socket, server_side=True)
    if code == CANCEL:
        return CancelRequest(body.take(8))
    major, minor = divmod(code, 65_536)
    if major != 3:
        raise Fatal("0A000", "This endpoint speaks version 3 of the PostgreSQL protocol.")
    if TLS in offered and not local:
        raise Fatal("28000", "Connections from other machines need TLS. Set sslmode=require.")
    options = {}
    while name := body.text():
        options[name] = body.text()
    extensions = [name for name in options if name.startswith("_pq_.")]
    if minor or extensions:
        channel.send(b"v", struct.pack("!ii", 3 << 16, len(extensions)), *map(string, extensions))
    channel.send(b"R", struct.pack("!i", CLEAR_PASSWORD))
    channel.flush()
    if channel.exactly(1) != b"p":
        raise malformed("the password is missing")
    token = Body(channel.body(MAX_GREETING)).text().strip()
    return Credentials(options.get("user", ""), options.get("database", ""), token, options)
