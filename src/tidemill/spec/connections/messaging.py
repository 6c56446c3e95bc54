"""Ways to reach people: mail, a webhook and chat."""

import re
from collections.abc import Iterator
from email.utils import parseaddr
from typing import Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, field_validator

from tidemill.core.errors import BadInput
from tidemill.spec.connections.apis import WebAddress
from tidemill.spec.connections.base import Connection, Secret

# Apprise can also show desktop notices and write to the system's log.
ON_THE_HOST = ("dbus", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows", "blink1")


def check_address(text: str) -> str:
    """The bare address of `name@example.com` or `Name <name@example.com>`."""
    address = parseaddr(text)[1]
    if not (text.isprintable() and address in text and re.fullmatch(r'[^@\s<>(),;"]+@[\w.-]+', address)):
        raise BadInput(f"{text!r} is not an email address. Write it like name@example.com.")
    return address


class Smtp(Connection):
    connectors = {"outbox": "tidemill.connectors.outboxes.mail:Mail"}

    kind: Literal["smtp"] = "smtp"
    url: str = Field(description="smtp://host:587, or smtps://host:465 for TLS from the start")
    sender: str
    user: str | None = None
    password: Secret | None = None
    ca_file: str | None = Field(None, description="For a server whose certificate is your own")
    max_attachment_mb: float = Field(10, gt=0, description="A larger report goes as a link")

    @field_validator("url")
    @classmethod
    def _names_a_server(cls, url: str) -> str:
        try:
            if (parts := urlsplit(url)).scheme in ("smtp", "smtps") and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            pass
        raise BadInput("Expected smtp://host:587 or smtps://host:465. Give 'user' and 'password' by their own keys.")

    @field_validator("sender")
    @classmethod
    def _is_an_address(cls, sender: str) -> str:
        check_address(sender)
        return sender

    @property
    def reaches_host(self) -> bool:
        return self.ca_file is not None


class Webhook(Connection):
    connectors = {"outbox": "tidemill.connectors.outboxes.webhook:Hook"}

    kind: Literal["webhook"] = "webhook"
    url: WebAddress
    secret: Secret = Field(min_length=8, description="Each request is signed with it")
    max_attachment_mb: float = Field(10, gt=0, description="A larger report goes as a link")


class Chat(Connection):
    connectors = {"outbox": "tidemill.connectors.outboxes.chat:Room"}

    kind: Literal["chat"] = "chat"
    url: Secret = Field(pattern=r"^\w+://", description="An Apprise address, or a Slack or Teams webhook's own")

    @property
    def reaches_host(self) -> bool:
        # It may list several addresses, and `template=` and its kin name files.
        return bool(re.search(rf"({'|'.join(ON_THE_HOST)}):|template|file|key=|pgp", unquote(self.url), re.I))

    def secrets(self) -> Iterator[str]:
        yield from super().secrets()
        # The tokens are somewhere in it, and each service has its own place for them.
        yield from (unquote(part) for part in re.split(r"[/:@?&=]", self.url) if len(part) >= 16 and "." not in part)
