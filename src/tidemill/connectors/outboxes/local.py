"""Where messages land with TIDEMILL_DEV=1: a folder for each, in the project's state."""

import shutil

from tidemill.connectors.outboxes import Message
from tidemill.home import Home


class LocalOutbox:
    def __init__(self, name: str, home: Home) -> None:
        self._name, self._home = name, home

    def takes(self, size: int) -> bool:
        return True

    def test(self) -> None:
        pass

    def send(self, message: Message, address: str | None) -> None:
        (folder := self._home.outbox / self._name / message.id).mkdir(parents=True, exist_ok=True)
        text = f"To: {address or self._name}\nSubject: {message.subject}\n\n{message.text}"
        (folder / "message.txt").write_text(text, "utf-8")
        if message.html:
            (folder / "message.html").write_text(message.html.replace('src="cid:', 'src="'), "utf-8")
        for name, image in message.images.items():
            (folder / name).write_bytes(image)
        if message.attachment:
            shutil.copy(message.attachment, folder)
