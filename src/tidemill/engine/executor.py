"""What a term needs of whatever runs its steps."""

from datetime import datetime
from typing import Protocol

from tidemill.core.records import Changes, Step
from tidemill.core.states import Cause
from tidemill.engine.messages import Event

STOPPED = "The step was interrupted: Tidemill stopped while it was running."


class Executor(Protocol):
    """Methods that take `now` or say so are called inside a round's transaction."""

    @property
    def busy(self) -> bool:
        """Whether it holds work that would be lost with this process."""

    def take_over(self, cause: Cause, error: str, now: datetime) -> None:
        """Of the steps recorded as running, those that no longer are end with this error."""

    def wait(self, until: float) -> None:
        """Until that time on the monotonic clock, or the bell, or news that calls for a round."""

    def collect(self, now: datetime) -> list[tuple[Step, Event]]: ...

    def record(self, changes: Changes) -> None:
        """Inside the transaction that stores them."""

    def act(self, changes: Changes) -> None:
        """Once they are committed."""

    def tidy(self) -> None:
        """About once a second."""

    def wind_down(self) -> None:
        """Before the term's last round."""

    def leave(self, now: datetime) -> None:
        """In that round."""

    def close(self) -> None: ...
