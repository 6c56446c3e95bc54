"""A signed webhook, in the manner of Standard Webhooks."""

import base64
import hmac
import socket
import time

import httpx
import msgspec

from tidemill.connectors import http
from tidemill.connectors.addresses import guard
from tidemill.connectors.outboxes import Message
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import OutcomeUnknown, TidemillError, Unreachable
from tidemill.spec.connections.messaging import Webhook

TIMEOUT = 30


class Hook:
    def __init__(self, name: str, definition: Webhook, workspace: Workspace) -> None:
        self._name, self._definition = name, definition
        self._guarded = name in workspace.guarded

    def takes(self, size: int) -> bool:
        return size <= self._definition.max_attachment_mb * 1_000_000

    def test(self) -> None:
        url = httpx.URL(self._definition.url)
        try:
            with guard(self._name, self._guarded):
                socket.create_connection(
                    (url.host, url.port or (443 if url.scheme == "https" else 80)), TIMEOUT
                ).close()
        except OSError as error:
            raise self._unreachable(error) from None

    def send(self, message: Message, address: str | None) -> None:
        content = {"content": message.attachment.read_bytes()} if message.attachment else {}
        body, now = msgspec.json.encode(message.data | content), str(int(time.time()))
        signature = hmac.digest(self._key(), f"{message.id}.{now}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "Webhook-Id": message.id,
            "Webhook-Timestamp": now,
            "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with (
                guard(self._name, self._guarded),
                http.client(TIMEOUT, direct=self._guarded) as client,
                client.stream("POST", self._definition.url, content=body, headers=headers) as answer,
            ):
                status = f"{answer.status_code} {answer.reason_phrase}"
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._unreachable(error) from None
        except httpx.TransportError as error:
            raise OutcomeUnknown(
                f"'{self._name}' took the request but gave no answer ({error}). Retry by hand if it did not arrive."
            ) from None
        if not answer.is_success:
            raise TidemillError(f"'{self._name}' answered {status}. Check its 'url' and 'secret', and its own log.")

    def _key(self) -> bytes:
        secret = self._definition.secret
        try:
            return base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
        except ValueError:
            raise TidemillError(
                f"The secret of '{self._name}' starts with whsec_, but the rest is not base64."
            ) from None

    def _unreachable(self, error: Exception) -> Unreachable:
        return Unreachable(f"'{self._name}' did not answer: {error}. Check its 'url' and that the service is up.")
