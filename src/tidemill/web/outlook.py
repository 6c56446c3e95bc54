"""The forecast as the pages draw it. Templates ask for what they show, so a page pays for nothing else."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from tidemill.core.errors import BadInput
from tidemill.core.forecast.changes import Effect, Expected
from tidemill.core.forecast.estimate import Forecast
from tidemill.store.forecast.answers import Impact, impact_of, schedule_effect
from tidemill.store.forecast.outlook import day_ahead, forecasts
from tidemill.store.models import Workspace
from tidemill.store.queries.glances import roster_of
from tidemill.store.queries.jobs import find_job
lazy from tidemill.web.when import When

# A page updates by itself, so it need not wait for the newest answer.
PATIENCE = 0.04
# Of a track's width, in percent.
FULL = 97


@dataclass(frozen=True)
class Track:
    at: float
    range: float
    due: float


def track(answer: Forecast, now: datetime) -> Track:
    """It ends with the later of the range and `due`, and starts now or, for a far-off delivery, shortly before."""
    times = [time for time in (answer.earliest, answer.expected, answer.latest, answer.due) if time]
    end, first = max(times, default=now), min(times, default=now)
    start = max(min(now, first), first - 2 * max(end - first, timedelta(seconds=1)))

    def place(time: datetime | None) -> float:
        return round(FULL * ((time - start) / (end - start)), 1) if time and end > start else FULL

    return Track(place(answer.expected), round(place(answer.latest) - place(answer.earliest), 1), place(answer.due))


@dataclass
class Outlook:
    workspace: Workspace

    @cached_property
    def answers(self) -> dict[str, Forecast]:
        return {answer.job: answer for answer in forecasts(self.workspace, PATIENCE)}

    @cached_property
    def titles(self) -> dict[str, str]:
        return roster_of(self.workspace).titles

    def headline(self, most: int) -> list[Forecast]:
        """The soonest, but never at the cost of one that is at risk."""
        chosen = sorted(self.answers, key=lambda job: not self.answers[job].at_risk)[:most]
        return [answer for job, answer in self.answers.items() if job in chosen]

    def impact(self, job: str) -> Impact:
        return impact_of(self.workspace, job)

    def effect(self, job: str, when: When) -> Effect | None:
        if job in self.titles and not when.error:
            chosen = when.applied_to({})
            with suppress(BadInput):  # a cycle, which saving will explain
                found = find_job(self.workspace, job)
                return schedule_effect(found, chosen.get("cron"), chosen.get("timezone"), chosen.get("after", []))
        return None

    def runs(self, jobs: list[str], begin: datetime, until: datetime) -> dict[str, list[Expected]]:
        by_job = defaultdict(list)
        for run in day_ahead(self.workspace, jobs, begin, until, 2 * PATIENCE):
            by_job[run.job].append(run)
        return by_job
