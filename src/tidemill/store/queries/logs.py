"""The log of an attempt."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tidemill.core.errors import TidemillError, Unreachable
from tidemill.steps.log import format_lines, read_log
from tidemill.storage import VARIABLE, Storage, storage_of
from tidemill.store.database import current_home
from tidemill.store.models import Run
from tidemill.store.queries.runs import StepInfo

# Seconds for which a storage that has failed is not asked again: a run may have thousands of logs.
REST = 3
PATIENCE = 2
_failure = 0.0, ""
_unanswered: Future[str | None] | None = None


def attempt_log(run: Run, step: StepInfo, number: int) -> str:
    text = _read(current_home().log(run.job_id, run.id, step.position, number))
    attempt = step.history[number - 1]
    # An attempt whose process was ended from outside could not say why.
    if attempt.error and attempt.ended and attempt.error.rpartition("\n")[2][:200] not in text[-20_000:]:
        text += format_lines(attempt.ended, "ERROR", attempt.error)
    return text


def _read(path: Path) -> str:
    """A run's page must show while the storage is down."""
    global _failure
    if time.monotonic() >= _failure[0]:
        try:
            storage = storage_of(current_home())
            return _unless_hung(storage, path) if storage.shared else read_log(storage, path)
        except TidemillError as error:
            _failure = time.monotonic() + REST, f"This log cannot be read just now. {error}"
    return format_lines(datetime.now(UTC), "WARN", _failure[1])


def _unless_hung(storage: Storage, path: Path) -> str:
    """A long log may take its time, for as long as the storage answers a small question."""
    global _unanswered
    if _unanswered is None or _unanswered.done():
        reading = _begin(partial(read_log, storage, path))
        while not wait([reading], PATIENCE).done:
            if not wait([asking := _begin(storage.read_mark)], PATIENCE).done:
                _unanswered = asking
                break
        else:
            return reading.result()
    raise Unreachable(f"The storage does not answer. Check that it is up, and {VARIABLE}.")


def _begin[T](act: Callable[[], T]) -> Future[T]:
    """Not in an executor, whose threads the process waits for when it ends."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(act())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
