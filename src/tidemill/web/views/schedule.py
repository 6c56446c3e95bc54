"""The Schedule page: one day of runs and starts, as lanes or in time order."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from django.http import HttpResponse

from tidemill.core.forecast.changes import Expected
from tidemill.core.states import JobState, Status, Trigger
from tidemill.store.queries.glances import Glance, roster_of
from tidemill.store.queries.history import Bar, runs_ended, runs_under_way
from tidemill.store.queries.upcoming import Upcoming, upcoming
from tidemill.web.clock import Clock
from tidemill.web.paging import window
from tidemill.web.span import DAY, Span, stretches
from tidemill.web.templating import STAGES
from tidemill.web.visit import Visit, page

RECORDED = 2000
LANES = 100
EVENTS = 200
# No job can have this name.
MODEL_RUNS = "model runs"
KINDS = {
    "sync": "Syncs",
    "transform": "Transforms",
    MODEL_RUNS: "Model runs",
    "index": "Index builds",
    "deliver": "Deliveries",
}


@dataclass
class Lane:
    name: str
    title: str
    kind: str
    when: str
    # Of the job or, for model runs, of all that carry them.
    ids: list[int]
    job: Glance | None = None
    coming: Upcoming = field(default_factory=Upcoming)
    bars: list[Bar] = field(default_factory=list)
    # By their starts.
    expected: dict[datetime, Expected] = field(default_factory=dict)

    @property
    def stage(self) -> str:
        return self.kind if self.kind in STAGES else "transform"

    @property
    def standing(self) -> str:
        if self.job and self.job.state is not JobState.ACTIVE:
            return self.job.state
        under_way = {bar.status for bar in self.bars if not bar.ended}
        last = self.job and self.job.last_status
        return Status.RUNNING if Status.RUNNING in under_way else Status.PENDING if under_way else last or "active"


class Event(NamedTuple):
    at: datetime
    lane: Lane
    # None for a start that is still to come.
    run: Bar | None = None
    # The jobs whose success will set it off.
    after: Sequence[Glance] = ()


@page
def schedule(visit: Visit) -> HttpResponse:
    clock = Clock("UTC", visit.clock.now) if visit.text("zone") == "utc" else visit.clock
    ahead, agenda = visit.text("span") == "next", visit.text("view") == "agenda"
    day = clock.today if ahead else visit.day("day") or clock.today
    span = Span.ahead(clock) if ahead else Span.of_day(clock, day)

    roster, under_way = roster_of(visit.workspace), runs_under_way(visit.workspace.id)
    everything, jobs = roster.with_history, roster.jobs
    coming = upcoming(jobs, {bar.job for bar in under_way}, visit.workspace.limits, clock.now, span.start, span.end)
    lanes = _lanes(visit, everything, coming)
    if chosen := next((lane for lane in lanes if agenda and lane.name == visit.text("lane")), None):
        lanes = [chosen]
    shown = window(lanes, None if agenda else visit.number("start"), len(lanes) + 1 if agenda else LANES)

    by_job = {job: lane for lane in shown.items for job in lane.ids}
    limit = max(visit.number("runs") or 0, RECORDED)
    # A retry by hand may end a run well after its timeout.
    longest = max((job.sketch.timeout for job in everything), default=timedelta(0)) + DAY
    bars = runs_ended(visit.workspace.id, by_job, span.start, span.end, longest, limit + 1)
    more, bars = len(bars) > limit, bars[:limit][::-1]
    reaches = clock.now >= span.start
    bars += [bar for bar in under_way if bar.job in by_job and reaches and (bar.started or clock.now) < span.end]
    for bar in bars:
        by_job[bar.job].bars.append(bar)

    if span.end > clock.now:
        _estimate(visit, shown.items, span)
    to_come = sum(len(lane.coming.scheduled) + len(lane.coming.following) for lane in lanes)
    context = {"clock": clock, "span": span, "day": day, "ahead": ahead, "agenda": agenda, "kinds": KINDS, "jobs": jobs}
    context |= {"recorded": len(bars), "more": limit + RECORDED if more else None, "to_come": to_come, "DAY": DAY}
    if not agenda:
        counts: dict[str, int] = defaultdict(int)
        for lane in lanes:
            counts[lane.stage] += 1
        return visit.render("schedule/page.html", **context, lanes=shown, counts=counts, stretches=stretches)

    recorded = [Event(bar.started or bar.ended or clock.now, by_job[bar.job], bar) for bar in bars]
    recorded.sort(key=lambda event: event.at)
    places = window(range(len(recorded) + to_come), _first_event(visit, recorded, to_come), EVENTS)
    events = islice(heapq.merge(recorded, _starts(lanes), key=lambda event: event.at), places.start, None)
    listed = [_with_cause(event, jobs, coming, under_way) for event in islice(events, EVENTS)]
    return visit.render("schedule/page.html", **context, events=listed, places=places, chosen=chosen)


def _lanes(visit: Visit, jobs: list[Glance], coming: dict[str, Upcoming]) -> list[Lane]:
    text, kind = visit.text("q"), visit.choice("type", KINDS)
    lanes, nothing = [], Upcoming()
    for glance in jobs:
        if not (job := glance.sketch).ad_hoc and not glance.removed and job.matches(text):
            lanes.append(
                Lane(job.name, job.title, job.stage, job.when, [job.id], glance, coming.get(job.name, nothing))
            )
    if (carriers := [job.sketch.id for job in jobs if job.sketch.ad_hoc]) and text.casefold() in MODEL_RUNS:
        lanes.append(Lane(MODEL_RUNS, KINDS[MODEL_RUNS], MODEL_RUNS, "Outside a job", carriers))
    return [lane for each in ([kind] if kind else KINDS) for lane in lanes if lane.kind == each]


def _estimate(visit: Visit, lanes: Sequence[Lane], span: Span) -> None:
    """Moves each start that follows another job to when it is expected, as far as the forecast reaches."""
    lanes = [lane for lane in lanes if lane.job][:LANES]
    expected = visit.outlook.runs([lane.name for lane in lanes], span.start, span.end)
    for lane in lanes:
        runs = [run for run in expected[lane.name] if max(span.start, visit.clock.now) <= run.start < span.end]
        lane.expected = {run.start: run for run in runs}
        if following := [run.start for run in runs if run.trigger is Trigger.AFTER]:
            beyond = [start for start in lane.coming.following if start > following[-1]]
            lane.coming = Upcoming(lane.coming.scheduled, following + beyond)


def _starts(lanes: list[Lane]) -> Iterator[Event]:
    def of(lane: Lane, starts: Sequence[datetime]) -> Iterator[Event]:
        return (Event(start, lane) for start in starts)

    series = [of(lane, starts) for lane in lanes for starts in (lane.coming.scheduled, lane.coming.following) if starts]
    return heapq.merge(*series, key=lambda event: event.at)


def _first_event(visit: Visit, recorded: list[Event], to_come: int) -> int:
    """A long list opens at the selected run or, if there are starts to come, just before now."""
    if (start := visit.number("start")) is not None or len(recorded) + to_come <= EVENTS:
        return start or 0
    ids = [event.run.id for event in recorded if event.run]
    return max((ids.index(run) if (run := visit.number("run")) in ids else len(ids) if to_come else 0) - 5, 0)


def _with_cause(event: Event, jobs: dict[str, Glance], coming: dict[str, Upcoming], under_way: list[Bar]) -> Event:
    if event.run or not event.lane.job or event.at in Upcoming(event.lane.coming.scheduled):
        return event
    if (run := event.lane.expected.get(event.at)) and run.after in jobs:
        return event._replace(after=[jobs[run.after]])
    before = [jobs[name] for name in event.lane.job.sketch.after if name in jobs]
    due = [job for job in before if event.at in coming.get(job.sketch.name, Upcoming())]
    return event._replace(after=due or [job for job in before if any(bar.job == job.sketch.id for bar in under_way)])
