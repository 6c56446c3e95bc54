"""Sends reports and alerts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Message:
    # The same each time that this message is tried, so that a receiver can tell a repeat.
    id: str
    subject: str
    text: str
    # The same facts, for programs.
    data: dict[str, Any]
    html: str | None = None
    # PNG images, which the HTML names as `cid:NAME`.
    images: dict[str, bytes] = field(default_factory=dict)
    attachment: Path | None = None


class Outbox(Protocol):
    def takes(self, size: int) -> bool:
        """Whether a file of so many bytes can go with a message. If not, a link to it does."""

    def send(self, message: Message, address: str | None) -> None:
        """Raises `OutcomeUnknown` if it may have arrived, and another `TidemillError` if it surely has not."""

    def test(self) -> None:
        """Sends nothing."""
