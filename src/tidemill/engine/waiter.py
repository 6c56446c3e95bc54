"""Where a loop sleeps: on its workers' sockets and its bell."""

import selectors
import time

from tidemill.store.wakeup import Bell


class Waiter(selectors.DefaultSelector):
    """Each key carries a function to call when it is ready."""

    rung = False

    def attend(self, until: float) -> None:
        for key, _ in self.select(max(until - time.monotonic(), 0)):
            key.data()

    def hang(self, bell: Bell) -> None:
        def answer() -> None:
            self.rung = True
            bell.answer()

        self.register(bell, selectors.EVENT_READ, answer)
