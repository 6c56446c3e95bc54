"""A job's page: its steps as a graph or a list, with the statuses of one run."""

from collections import Counter
from typing import Any

from django.http import HttpResponse

from tidemill.core.errors import NotFound
from tidemill.spec.steps import step_kinds
from tidemill.store.models import Job, Run
from tidemill.store.queries.glances import roster_of
from tidemill.store.queries.jobs import describe_job, find_job
from tidemill.store.queries.logs import attempt_log
from tidemill.store.queries.runs import StepInfo, describe_run, find_run, list_runs, planned_steps
from tidemill.web.layout import lay_out
from tidemill.web.logs import view_log
from tidemill.web.paging import window
from tidemill.web.views.jobs.steps import editor_of, submit
from tidemill.web.views.when import picker
from tidemill.web.visit import Visit, form_page
from tidemill.web.when import When

RUNS, LISTED, DRAWN, LINES = 30, 100, 500, 200


def heading(visit: Visit, row: Job) -> dict[str, Any]:
    """What jobs/frame.html needs."""
    roster, job = roster_of(visit.workspace), describe_job(visit.workspace, row)
    return {"row": row, "job": job, "jobs": roster.jobs, "feeds": roster.downstream.get(row.name, [])}


@form_page
def job(visit: Visit, name: str) -> HttpResponse:
    row = find_job(visit.workspace, name)
    recent = list_runs(visit.workspace, row, limit=RUNS)
    run = _chosen(visit, row) or next((each for each in recent if each.started), None)
    ran = {step.name: step for step in describe_run(run).steps} if run else {}
    steps = {step.name: step for step in planned_steps(row.current.plan)}
    # A run that was asked for is drawn as it was, which may not be as the job is now.
    former = bool(visit.number("run") and ran and _needs(ran) != _needs(steps))
    steps = ran if former else steps
    selected = visit.choice("step", steps)
    editor = None if former else editor_of(visit, row, selected, _needs(steps))
    if visit.request.method == "POST":
        if editor is None:
            raise NotFound("Someone has removed that step. Copy what you typed, then reload the page.")
        if done := submit(visit, row, editor, run):
            return done
    outcome = ran.get(selected)
    listed = visit.text("view") == "order" or len(steps) > DRAWN
    found = [step for step in steps.values() if visit.text("q").casefold() in step.name.casefold()]
    return visit.render(
        "jobs/steps.html",
        **heading(visit, row),
        steps=steps,
        layout=None if listed else lay_out(_needs(steps)),
        drawable=len(steps) <= DRAWN,
        places=window(found, visit.number("start"), LISTED),
        linkable="steps" in row.current.definition and not former,
        former=former,
        kinds=[kind for kind, step in step_kinds.all().items() if step.by_users],
        host_kinds=[kind for kind, step in step_kinds.all().items() if step.reaches_host],
        run=run,
        recent=recent if not run or run in recent else [*recent, run],
        ran=ran,
        outcomes=Counter(step.status for step in ran.values()),
        selected=selected,
        editor=editor,
        log=view_log(attempt_log(run, outcome, outcome.attempts), LINES)
        if run and outcome and outcome.history
        else None,
        picker=picker(visit, When.of_job(row.current.definition, visit.workspace.limits), name)
        if visit.text("edit") and visit.can_change
        else None,
    )


def _chosen(visit: Visit, row: Job) -> Run | None:
    if not (number := visit.number("run")):
        return None
    if (run := find_run(visit.workspace, number)).job_id != row.id:
        raise NotFound(f"Run {number} is not a run of {row.name}.")
    return run


def _needs(steps: dict[str, StepInfo]) -> dict[str, list[str]]:
    return {name: sorted(set(step.needs)) for name, step in steps.items()}
