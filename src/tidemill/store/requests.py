"""Requests to the scheduler, and the pending runs that come with them."""

import time
from datetime import datetime
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from tidemill.core.admission import FOR_THE_SCHEDULER
from tidemill.core.slots import interval_start
from tidemill.core.states import Trigger
from tidemill.store.database import current_home
from tidemill.store.lookups import first, insert
from tidemill.store.models import Counter, Job, Request, Run, User
from tidemill.store.wakeup import wake

FOLLOW_UP = "job_id = %s AND ended IS NULL AND started IS NULL AND open AND stopping IS NULL"


def ask(kind: Request.Kind, *subjects: int, step: str | None = None) -> None:
    """Inside the transaction of the action that asks."""
    with connection.cursor() as cursor:
        rows = [(kind.value, subject, step) for subject in subjects or [0]]
        cursor.executemany("INSERT INTO store_request (kind, subject, step) VALUES (%s, %s, %s)", rows)
    transaction.on_commit(lambda: wake(current_home(), and_wait=True))


def await_scheduler(seconds: float = 1) -> None:
    """Gives the scheduler a moment to take in the requests so far, so that an answer can show their effect."""
    deadline = time.monotonic() + seconds
    newest = Request.objects.order_by("id").last()
    while newest and Request.objects.filter(id=newest.id).exists() and time.monotonic() < deadline:
        time.sleep(0.005)


def pending_run(job: Job, trigger: Trigger, user: User | None, slot: datetime | None = None, **fields: Any) -> Run:
    """Not yet saved."""
    now = timezone.now()
    end = slot or now
    interval = {"interval_start": interval_start(job.current.plan.schedule, job.succeeded, end), "interval_end": end}
    return Run(
        id=Counter.advance(Counter.RUN),
        workspace_id=job.workspace_id,
        job=job,
        version=job.current,
        trigger=trigger,
        requested=now,
        requested_by=user,
        slot=slot,
        reason=FOR_THE_SCHEDULER,
        **interval | fields,
    )


def request_run(job: Job, trigger: Trigger, user: User | None = None, *, sets_off: bool = True) -> Run:
    """Collapses into the job's follow-up, if it has one."""
    waiting = first(Run, FOLLOW_UP, job.id) if sets_off else None
    if waiting is None:
        waiting = pending_run(job, trigger, user, open=sets_off, sets_off=sets_off)
        insert(waiting)
    elif trigger is Trigger.MANUAL:
        waiting.trigger, waiting.requested_by, waiting.stalled = trigger, user, False
        waiting.save(update_fields=["trigger", "requested_by", "stalled"])
    else:
        return waiting
    ask(Request.Kind.RUN, waiting.id)
    return waiting


def take_requests(token: int) -> list[Request] | None:
    """Inside the round's transaction. None if a newer leader has taken the lease."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT value, r.id, kind, subject, step FROM store_counter LEFT JOIN store_request r ON true "
            "WHERE name = 'lease' ORDER BY r.id"
        )
        rows = cursor.fetchall()
        if rows[0][0] != token:
            return None
        if rows[0][1] is None:
            return []
        cursor.execute("DELETE FROM store_request WHERE id <= %s", [rows[-1][1]])
    return [Request(*row[1:]) for row in rows]
