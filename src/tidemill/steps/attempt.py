"""Runs a work order to its outcome, wherever the worker is."""

import traceback
from functools import cache
from pkgutil import resolve_name

from tidemill.core.errors import Interrupted, OutcomeUnknown, TidemillError, Unreachable
from tidemill.core.records import Outcome
from tidemill.core.states import Cause
from tidemill.spec.steps import step_kinds
from tidemill.steps.context import Context
from tidemill.steps.order import Extract, Result

CAUSES = {Unreachable: Cause.UNREACHABLE, Interrupted: Cause.INTERRUPTED, OutcomeUnknown: Cause.OUTCOME_UNKNOWN}
DISK_FULL = "The disk is full. Free some space; work carries on by itself once there is room."
LONGEST_TEXT = 4000

runner_of = cache(resolve_name)


def perform(context: Context) -> tuple[Outcome, list[Extract]]:
    def shown(text: str) -> str:
        masked = context.workspace.mask(text).encode(errors="backslashreplace").decode().replace("\0", "")
        return masked if len(masked) <= LONGEST_TEXT else masked[:LONGEST_TEXT] + "… (the log has the rest)"

    try:
        step = step_kinds[context.order.kind].model_validate(context.order.definition)
        with context.resources:
            result: Result = runner_of(step.runner)(step, context)
    except Exception as error:
        cause, message = _explain(error)
        context.log(message if isinstance(error, TidemillError) else traceback.format_exc().rstrip(), "ERROR")
        return Outcome(cause, shown(message), warnings=list(map(shown, context.warnings))), []
    return Outcome(
        skipped=result.skipped and shown(result.skipped),
        wait=result.wait,
        rows=result.rows,
        detail=result.detail and shown(result.detail),
        warnings=list(map(shown, context.warnings)),
        output=result.output,
    ), result.extracts


def _explain(error: Exception) -> tuple[Cause, str]:
    message = str(error) if isinstance(error, TidemillError) else f"{type(error).__name__}: {error}"
    cause = next((cause for kind, cause in CAUSES.items() if isinstance(error, kind)), Cause.ERROR)
    # Every library, and every program that a shell step runs, passes on the system's own words for it.
    if cause is Cause.ERROR and "No space left on device" in message:
        return Cause.DISK_FULL, f"{DISK_FULL} ({message})"
    return cause, message
