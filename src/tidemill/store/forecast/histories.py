"""Each job's recent runs, read once and then topped up."""

import threading
from collections import defaultdict
from datetime import datetime, timedelta

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

from tidemill.core.forecast.history import History, PastRun, Try
from tidemill.core.plan import Plan
from tidemill.core.records import Attempt
from tidemill.core.states import Status
from tidemill.store.models import Run, Step

MOST_RUNS, LEAST_RUNS, MOST_STEPS = 200, 10, 2000
OLDEST = timedelta(days=90)
_ATTEMPTS = msgspec.json.Decoder(list[Attempt])
_known: dict[int, tuple[object, dict[tuple[int, datetime | None], PastRun], History]] = {}
_lock = threading.Lock()


def history_of(job: int, plan: Plan, mark: object) -> History:
    """`mark` is anything that changes whenever one of the job's runs ends."""
    with _lock:
        seen, runs, history = _known.get(job, (None, {}, None))
        if history is None or seen != mark:
            ended = Run.objects.filter(job=job, status__in=(Status.SUCCEEDED, Status.FAILED, Status.SKIPPED))
            most = max(min(MOST_RUNS, MOST_STEPS // len(plan.steps)), LEAST_RUNS)
            newest = ended.exclude(started=None).order_by("-id").values_list("id", "ended", "started", "status")[:most]
            # A run that is retried ends anew.
            rows = [((run, end), started, status) for run, end, started, status in newest if started]
            since = timezone.now() - OLDEST
            rows = [row for number, row in enumerate(rows) if number < LEAST_RUNS or row[1] > since][::-1]
            steps = _steps([key[0] for key, _, _ in rows if key not in runs])
            runs = {key: runs.get(key) or _past(started, status, steps[key[0]]) for key, started, status in rows}
            _known[job] = mark, runs, (history := History(list(runs.values()), plan.timezone))
        return history


Row = tuple[str, list[Attempt], int, int | None]


def _steps(runs: list[int]) -> dict[int, list[Row]]:
    found = defaultdict(list)
    columns = ("run", "name", Cast("attempts", TextField()), "first_attempt", "rows")
    for run, name, attempts, first, rows in Step.objects.filter(run__in=runs).values_list(*columns) if runs else ():
        found[run].append((name, _ATTEMPTS.decode(attempts), first, rows))
    return found


def _past(started: datetime, status: str, steps: list[Row]) -> PastRun:
    tries = {
        name: [
            Try((a.ended - a.started).total_seconds(), a.status is Status.FAILED) for a in attempts[first:] if a.ended
        ]
        for name, attempts, first, _ in steps
    }
    rows = {name: count for name, _, _, count in steps if count is not None}
    return PastRun(started, status != Status.FAILED, {name: each for name, each in tries.items() if each}, rows)
