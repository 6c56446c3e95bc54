"""The log of an attempt."""

import time
from datetime import UTC, datetime
from pathlib import Path

from tidemill.core.errors import TidemillError
from tidemill.steps.log import format_lines, read_log
from tidemill.storage import storage_of
from tidemill.store.database import current_home
from tidemill.store.models import Run
from tidemill.store.queries.runs import StepInfo

# Seconds for which a storage that has failed is not asked again: a run may have thousands of logs.
REST = 3
_failure = 0.0, ""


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
            return read_log(storage_of(current_home()), path)
        except TidemillError as error:
            _failure = time.monotonic() + REST, f"This log cannot be read just now. {error}"
    return format_lines(datetime.now(UTC), "WARN", _failure[1])
