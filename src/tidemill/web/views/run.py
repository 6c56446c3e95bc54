"""A run with its steps and logs, beside a list or as a page."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

from django.http import FileResponse, HttpResponse
from django.utils.http import content_disposition_header

from tidemill.core.errors import NotFound
from tidemill.core.forecast.history import Pace
from tidemill.core.states import Status
from tidemill.store.forecast.answers import pace_of
from tidemill.store.models import Run
from tidemill.store.queries.logs import attempt_log
from tidemill.store.queries.runs import ExtractInfo, RunInfo, StepInfo, describe_run, find_run
from tidemill.store.reports import report_file, report_path
from tidemill.web.logs import view_log
from tidemill.web.paging import Window, window
from tidemill.web.visit import Visit, page

STEPS = 100
EXTRACTS = 10
LINES = 300


@dataclass
class RunPanel:
    row: Run
    run: RunInfo
    steps: Window[StepInfo]
    extracts: Window[ExtractInfo]
    # The step whose log is shown.
    step: StepInfo | None
    # By position: where a step's time bar starts and how long it is, in percent.
    bars: dict[int, tuple[float, float]]
    report: str | None
    # For a sync, the connection that it fetches from.
    source: str | None
    paces: dict[str, Pace]


def run_panel(visit: Visit, row: Run) -> RunPanel:
    run, report = describe_run(row), None
    step = next((each for each in run.steps if each.name == visit.text("step")), None) or _most_telling(run.steps)
    steps = run.steps
    if visit.text("order") == "actual":
        steps = sorted(steps, key=lambda each: (each.actual_position is None, each.actual_position))
    start = visit.number("steps")
    if start is None and step:
        start = [each.position for each in steps].index(step.position) // STEPS * STEPS
    if run.stage == "deliver" and (path := report_path(row)):
        report = path.name
    return RunPanel(
        row=row,
        run=run,
        steps=window(steps, start, STEPS),
        extracts=window(run.extracts, visit.number("extracts"), EXTRACTS),
        step=step,
        bars=_bars(run, visit.clock.now),
        report=report,
        source=row.version.definition.get("sync", {}).get("from"),
        paces=pace_of(row, run.steps),
    )


def _bars(run: RunInfo, now: datetime) -> dict[int, tuple[float, float]]:
    """The wait for a retry by hand is left out, since it would shrink every bar to a sliver."""
    origin = reached = run.started or run.requested
    spans = {}
    for start, end, position in sorted((s.timed_from, s.ended or now, s.position) for s in run.steps if s.timed_from):
        if run.retried and start > reached:
            origin += start - reached
        spans[position], reached = (start - origin, end - start), max(reached, end)
    hundredth = max((reached if run.retried else run.ended or now) - origin, timedelta(milliseconds=1)) / 100
    return {position: (at / hundredth, length / hundredth) for position, (at, length) in spans.items()}


def _most_telling(steps: list[StepInfo]) -> StepInfo | None:
    begun = [step for step in steps if step.history]
    telling = (step for status in (Status.FAILED, Status.RUNNING) for step in begun if step.status is status)
    return next(chain(telling, reversed(begun), steps), None)


@page
def run(visit: Visit, id: int) -> HttpResponse:
    panel = run_panel(visit, find_run(visit.workspace, id))
    step, line = panel.step, visit.number("line")
    attempt = _attempt(visit, step) if step else 0
    text = attempt_log(panel.row, step, attempt) if step and attempt else ""
    start = max(line - LINES // 2, 0) if line else visit.number("from")
    log = view_log(text, LINES, visit.text("q"), start)
    return visit.render("run/page.html", panel=panel, attempt=attempt, log=log, tail=start is None)


@page
def download_log(visit: Visit, id: int) -> HttpResponse:
    row = find_run(visit.workspace, id)
    step = next((step for step in describe_run(row).steps if step.name == visit.text("step") and step.history), None)
    if step is None:
        raise NotFound(f"Run {id} has no log for a step named '{visit.text('step')}'.")
    attempt = _attempt(visit, step)
    disposition = content_disposition_header(True, f"run-{id}-{step.name}-{attempt}.log") or ""
    headers = {"Content-Type": "text/plain; charset=utf-8", "Content-Disposition": disposition}
    return HttpResponse(attempt_log(row, step, attempt), headers=headers)


@page
def download_report(visit: Visit, id: int) -> FileResponse:
    return FileResponse(report_file(find_run(visit.workspace, id)).open("rb"), as_attachment=True)


def _attempt(visit: Visit, step: StepInfo) -> int:
    return min(visit.number("attempt") or step.attempts, step.attempts)
