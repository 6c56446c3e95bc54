"""The log of an attempt."""

from tidemill.steps.log import format_lines, read_log
from tidemill.store.database import current_home
from tidemill.store.models import Run
from tidemill.store.queries.runs import StepInfo


def attempt_log(run: Run, step: StepInfo, number: int) -> str:
    text = read_log(current_home().log(run.job_id, run.id, step.position, number))
    attempt = step.history[number - 1]
    # An attempt whose process was ended from outside could not say why.
    if attempt.error and attempt.ended and attempt.error.rpartition("\n")[2][:200] not in text[-20_000:]:
        text += format_lines(attempt.ended, "ERROR", attempt.error)
    return text
