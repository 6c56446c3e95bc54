"""The Runs page: today's figures, the list, and the open run."""

from dataclasses import dataclass
from datetime import timedelta

from django.http import HttpResponse

from tidemill.actions.acknowledge import acknowledge_runs
from tidemill.actions.definitions import find_item, save_definition
from tidemill.core.clock import midnight
from tidemill.core.errors import BadInput
from tidemill.core.outline import Facet
from tidemill.store.models import Job, Run, User
from tidemill.store.queries import history
from tidemill.store.queries.finding import Search, search_runs, tags_in_use
from tidemill.store.queries.glances import roster_of
from tidemill.store.queries.logs import attempt_log
from tidemill.store.queries.runs import describe_runs, runs_by_id
from tidemill.web.logs import view_log
from tidemill.web.views.run import run_panel
from tidemill.web.visit import Visit, action, page, whole_number

ROWS = 50
LOG_LINES = 7
DAY = timedelta(days=1)
TABS = ("all", "running", "failed")
STATUSES = ("pending", "running", "succeeded", "failed", "cancelled", "skipped")
FACETS: tuple[Facet, ...] = ("type", "graph", "connection")
# Offered among the types.
MODEL_RUN = "model run"
FILTERS = ("q", "job", "stage", *FACETS, "status", "user", "from", "to")


@dataclass
class Today:
    succeeded: int
    # By the same time of day, and in all.
    yesterday_so_far: int
    yesterday: int
    failed: int
    acknowledged: int
    under_way: dict[str, int]
    doing: list[tuple[str, int]]


@page
def runs(visit: Visit) -> HttpResponse:
    search, before, after = _search(visit), visit.number("before"), visit.number("after")
    ids = search_runs(search, ROWS + 1, before, after)
    if after is not None and len(ids) <= ROWS:  # back at the newest
        after, ids = None, search_runs(search, ROWS + 1)
    shown = ids[:ROWS] if after is None else ids[1:]
    rows = runs_by_id(shown)
    names = {workspace.id: workspace.name for workspace in visit.family}
    panel, log = None, None
    chosen = Run.objects.filter(id=visit.number("run") or 0, job__deleted=False).first()
    if chosen and chosen.workspace_id in names:
        panel = run_panel(visit, chosen)
        if panel.step and panel.step.attempts:
            log = view_log(attempt_log(chosen, panel.step, panel.step.attempts), LOG_LINES)
    options = {facet: tags_in_use(search.workspaces, facet) for facet in FACETS}
    options["type"] += [MODEL_RUN] if Job.objects.filter(workspace__in=search.workspaces, ad_hoc=True).exists() else []
    return visit.render(
        "runs/page.html",
        tab=visit.choice("tab", TABS, "all"),
        today=_today(visit, search.workspaces),
        rows=[
            (run, row, names[row.workspace_id]) for row, run in zip(rows, describe_runs(rows, steps=False), strict=True)
        ],
        outcomes=history.outcomes_of({row.job_id for row in rows}),
        newer=(shown[0] if shown else before - 1 if before else None) if before or after is not None else None,
        older=shown[-1] if len(ids) > ROWS else None,
        options=options,
        users=_users(visit),
        has_children=visit.workspace.children.exists(),
        statuses=STATUSES,
        unfiltered=dict.fromkeys((*FILTERS, "before", "after")) if any(map(visit.text, FILTERS)) else None,
        panel=panel,
        log=log,
    )


@action
def acknowledge_many(visit: Visit) -> HttpResponse:
    """The ticked runs or, with `through`, all that match the filters up to the newest that the user has seen."""
    if through := visit.number("through"):
        ids = search_runs(_search(visit), None, before=through + 1)
    elif not (ids := [run for text in visit.request.POST.getlist("run") if (run := whole_number(text))]):
        raise BadInput("Tick the runs to acknowledge.")
    for workspace in visit.family:
        acknowledge_runs(visit.actor, workspace, ids)
    return visit.back()


@action
def include_children(visit: Visit) -> HttpResponse:
    settings, stamp = find_item(visit.workspace, "workspace")
    changed = settings | {"child_runs": bool(visit.text("on"))}
    save_definition(visit.actor, visit.workspace, "workspace", "", changed, stamp)
    return visit.back()


def _search(visit: Visit) -> Search:
    search = Search([workspace.id for workspace in visit.family])
    search.under_way, search.to_review = visit.text("tab") == "running", visit.text("tab") == "failed"
    search.status, search.user = visit.choice("status", STATUSES), visit.number("user")
    first, last = visit.day("from"), visit.day("to")
    search.since = midnight(first, visit.clock.zone) if first else None
    search.until = midnight(last + DAY, visit.clock.zone) if last else None
    search.tags = {facet: value for facet in FACETS if (value := visit.text(facet))}
    model_runs = search.tags.get("type") == MODEL_RUN
    if not (model_runs or any(map(visit.text, ("job", "stage", "q")))):
        return search
    chosen = jobs = [job.sketch for workspace in visit.family for job in roster_of(workspace).with_history]
    if model_runs:
        del search.tags["type"]
        chosen = [job for job in chosen if job.ad_hoc]
    if name := visit.text("job"):
        chosen = [job for job in chosen if job.name == name]
    if stage := visit.text("stage"):
        chosen = [job for job in chosen if job.stage == stage and not job.ad_hoc]
    if text := visit.text("q"):
        named = [job for job in chosen if job.is_named(text)]
        search.id = None if named else whole_number(text.removeprefix("#"))
        chosen = named if search.id is None else chosen
    search.jobs = [job.id for job in chosen] if len(chosen) < len(jobs) else None
    return search


def _today(visit: Visit, workspaces: list[int]) -> Today:
    clock = visit.clock
    yesterday, today, tomorrow = (midnight(clock.today + days * DAY, clock.zone) for days in (-1, 0, 1))
    same_time = clock.local(clock.now) - DAY
    so_far = history.count_succeeded(workspaces, yesterday, same_time)
    failed, acknowledged = history.count_failed(workspaces, today, tomorrow)
    return Today(
        succeeded=history.count_succeeded(workspaces, today, tomorrow),
        yesterday_so_far=so_far,
        yesterday=so_far + history.count_succeeded(workspaces, same_time, today),
        failed=failed,
        acknowledged=acknowledged,
        under_way=history.count_under_way(workspaces),
        doing=sorted(history.steps_under_way(workspaces).items(), key=lambda each: (-each[1], each[0])),
    )


def _users(visit: Visit) -> list[tuple[int, str]]:
    """All who can have started a run here: a role in a workspace holds in its children."""
    users = User.objects.filter(
        memberships__workspace__in=[*visit.workspace.with_ancestors(), *visit.family]
    ).distinct()
    return sorted(((user.id, str(user)) for user in users), key=lambda user: user[1].casefold())
