"""Slack, Teams and the other services that Apprise knows."""

import logging
import re

import apprise

from tidemill.connectors.addresses import guard
from tidemill.connectors.outboxes import Message
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import OutcomeUnknown, TidemillError
from tidemill.spec.connections.messaging import Chat

# Where a value would call a whole channel, or become a link under another name.
MARKUP = re.compile(r"(?<=<)(?=[!@#]|https?:)|(?<=@)(?=everyone|here|channel|all\b)|(?<=\])(?=\()")
INVISIBLE = "\u200b"


class Room:
    def __init__(self, name: str, definition: Chat, workspace: Workspace) -> None:
        self._name, self._definition, self._mask = name, definition, workspace.mask
        self._guarded = name in workspace.guarded

    def takes(self, size: int) -> bool:
        """Few services take files, and those by a second request that can fail alone."""
        return False

    def test(self) -> None:
        self._service()

    def send(self, message: Message, address: str | None) -> None:
        with guard(self._name, self._guarded):
            self._post(message)

    def _post(self, message: Message) -> None:
        title, body = (MARKUP.sub(INVISIBLE, text) for text in (" ".join(message.subject.split()), message.text))
        service = self._service()
        with apprise.LogCapture(level=logging.DEBUG, fmt="%(levelname)s %(message)s") as said:  # type: ignore[no-untyped-call]
            sent = service.notify(body=body, title=title, body_format=apprise.NotifyFormat.TEXT)
            lines = said.getvalue().splitlines()
        if not sent:
            why = self._mask(" ".join(line[8:] for line in lines if line.startswith("WARNING")))
            if any(re.search(r"Read timed out|Connection aborted", line) for line in lines):
                raise OutcomeUnknown(f"'{self._name}' gave no answer. Retry by hand if the message did not arrive.")
            raise TidemillError(f"'{self._name}' did not take the message. {why} Check its 'url'.")

    def _service(self) -> apprise.Apprise:
        # Its debug lines hold the address, and with it the token.
        logging.getLogger("apprise").propagate = False
        service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Tidemill", app_desc="Tidemill", async_mode=False))
        if not service.add(self._definition.url):
            raise TidemillError(f"'{self._name}' has an address that Apprise does not know, such as slack://A/B/C.")
        return service
