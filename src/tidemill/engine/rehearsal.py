"""The board of a clone in development, which runs only what it is asked to."""

from collections.abc import Callable, Iterable

from tidemill.core.board import Board
from tidemill.core.slots import SlotKeeper


class Rehearsal(Board):
    def __init__(self, workers: int, new_run_id: Callable[[], int], only: Iterable[int] | None = None) -> None:
        super().__init__(workers, new_run_id, only)
        self._slots = SlotKeeper(self.agenda, fires=False)
