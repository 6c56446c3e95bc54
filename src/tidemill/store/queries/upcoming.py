"""When jobs will start within a window, by today's schedules. It knows nothing of how long runs take."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache

from tidemill.core.clock import next_tick
from tidemill.core.cron import Schedule
from tidemill.core.graph import logical_order
from tidemill.core.plan import Limits
from tidemill.core.states import JobState
from tidemill.store.queries.glances import Glance

DAY = timedelta(days=1)
# Among the schedules that lead to a job, this stands for a run that is already under way.
UNDER_WAY = None


@dataclass(frozen=True, slots=True)
class Upcoming:
    scheduled: Sequence[datetime] = ()
    # The starts, further up the pipeline, that will set it off once their runs succeed.
    following: Sequence[datetime] = ()

    def __contains__(self, instant: datetime) -> bool:
        return any(
            instant in starts[(index := bisect_left(starts, instant)) : index + 1]
            for starts in (self.scheduled, self.following)
        )


def upcoming(
    jobs: dict[str, Glance], under_way: Collection[int], limits: Limits, now: datetime, start: datetime, end: datetime
) -> dict[str, Upcoming]:
    """For each active job. `under_way` are the ids of the jobs with a run that has not ended."""
    first = max(start, now)

    @cache
    def starts(schedule: Schedule | None) -> Sequence[datetime]:
        if schedule is None:
            return [now] if start <= now < end else []
        since = first - (limits.grid or timedelta(0))
        days = (since.date() + DAY * offset for offset in range((end.date() - since.date()).days + 1))
        slots = [slot for day in days for slot in _slots_on(schedule, day)]
        if limits.grid:
            slots = list(dict.fromkeys(next_tick(slot, limits) for slot in slots))
        return slots[bisect_left(slots, first) : bisect_left(slots, end)]

    @cache
    def of(own: Schedule | None, before: frozenset[Schedule | None]) -> Upcoming:
        scheduled = starts(own) if own else ()
        following = {instant for schedule in before for instant in starts(schedule)}
        return Upcoming(scheduled, sorted(following.difference(scheduled)) if following else ())

    found = {}
    leading: dict[str, frozenset[Schedule | None]] = {}
    for name in logical_order({name: job.sketch.after for name, job in jobs.items()}):
        job, sources = jobs[name].sketch, frozenset[Schedule | None]()
        if jobs[name].state is JobState.ACTIVE:
            before = sources.union(*(leading.get(other, ()) for other in job.after))
            found[name] = of(job.schedule, before)
            sources = before | {job.schedule} if job.schedule else before
        leading[name] = sources | {UNDER_WAY} if job.id in under_way else sources
    return found


@lru_cache(maxsize=8192)
def _slots_on(schedule: Schedule, day: date) -> tuple[datetime, ...]:
    before = datetime.combine(day, time(), UTC) - timedelta(microseconds=1)
    return tuple(schedule.between(before, before + DAY))
