"""A window on a list that is already in memory."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Window[T]:
    items: Sequence[T]
    start: int
    total: int
    # Where the windows on either side start.
    earlier: int | None
    later: int | None

    @property
    def label(self) -> str:
        return f"{self.start + 1:,}–{self.start + len(self.items):,} of {self.total:,}"


def window[T](items: Sequence[T], start: int | None, size: int) -> Window[T]:
    start = start or 0
    if start >= len(items):
        start = max(len(items) - 1, 0) // size * size
    earlier = max(start - size, 0) if start else None
    later = start + size if start + size < len(items) else None
    return Window(items[start : start + size], start, len(items), earlier, later)
