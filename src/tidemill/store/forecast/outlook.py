"""The forecasts of a workspace. They are worked out in the background, so that asking is always quick."""

import logging
import math
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from django.core.signals import request_finished, request_started
from django.db import connection

from tidemill.core import records
from tidemill.core.forecast.changes import Expected, expected_runs
from tidemill.core.forecast.estimate import Forecast, forecast
from tidemill.core.forecast.scene import Scene
from tidemill.core.states import Status
from tidemill.store.forecast.scenes import load_scene, scene_around
from tidemill.store.lookups import fetch
from tidemill.store.models import Workspace
from tidemill.store.queries.glances import glance_at
from tidemill.store.wakeup import give_way

log = logging.getLogger(__name__)

PATIENCE = 0.2
# With nothing changed but the time: for work under way, and for work that has yet to begin.
NEAR, FAR = 5.0, timedelta(minutes=10)
# A pass that outlasts `PATIENCE` is followed by a rest so many times as long.
REST = 4
SLICE, LONGEST_PAUSE = 0.005, 0.25
NOT_YET = "The forecast is being worked out."


@dataclass
class _Shelf:
    # By job: what the answer depended on, until when it holds, and the answer.
    answers: dict[int, tuple[object, datetime, Forecast]] = field(default_factory=dict)
    worker: threading.Thread | None = None
    began: float = 0
    mark: object = None
    fresh_until: float = 0
    rest_until: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_shelf = _Shelf()
# The threads that are answering a request.
_serving: set[int] = set()
request_started.connect(lambda **_: _serving.add(threading.get_ident()), weak=False)
request_finished.connect(lambda **_: _serving.discard(threading.get_ident()), weak=False)


def forecasts(workspace: Workspace, patience: float | None = PATIENCE) -> list[Forecast]:
    """For each delivery and each job with `due`, soonest first. Past `patience`, the latest answers stand in."""
    with _shelf.lock:
        mark, now = _mark(), time.monotonic()
        idle = not (_shelf.worker and _shelf.worker.is_alive())
        if idle and (mark != _shelf.mark or now > _shelf.fresh_until) and now >= _shelf.rest_until:
            _shelf.mark, _shelf.worker = mark, threading.Thread(target=_refresh, name="forecast", daemon=True)
            _shelf.began = now
            _shelf.worker.start()
        worker = _shelf.worker
    if worker:  # patience counts from the start of the pass, so a long one keeps only its first callers waiting
        worker.join(None if patience is None else max(_shelf.began + patience - time.monotonic(), 0))
    jobs = [(job.sketch.id, name) for name, job in glance_at(workspace).items() if job.sketch.awaited]
    found = [known[2] if (known := _shelf.answers.get(job)) else Forecast(name, reason=NOT_YET) for job, name in jobs]
    return sorted(found, key=_soonest)


def day_ahead(
    workspace: Workspace, names: list[str], begin: datetime, until: datetime, patience: float
) -> list[Expected]:
    """The expected runs of these jobs in that time. Past `patience`, the latest answer stands in."""

    def work() -> None:
        began = time.monotonic()
        try:
            scene = scene_around(workspace, names, pause=_Courtesy(began + patience))
            jobs = [job for job in scene.jobs if job.workspace.id == workspace.id and job.name in names]
            day.runs = expected_runs(scene, jobs, begin, until)
        finally:
            connection.close()
            day.stale_at = time.monotonic() + (time.monotonic() - began) * 5 * REST

    with _shelf.lock:
        day = _day(workspace.id, tuple(names), begin.replace(minute=0))
        if time.monotonic() < day.stale_at:
            return day.runs
        day.stale_at = math.inf
    (worker := threading.Thread(target=work, name="day ahead", daemon=True)).start()
    worker.join(patience)
    return day.runs


@dataclass
class _Day:
    runs: list[Expected] = field(default_factory=list)
    stale_at: float = 0


@lru_cache(maxsize=32)
def _day(*_: Hashable) -> _Day:
    return _Day()


def _soonest(answer: Forecast) -> float:
    return min((time.timestamp() for time in (answer.due, answer.expected) if time), default=math.inf)


def _mark() -> object:
    """Changes when a run starts, ends or is asked for, and with every action."""
    return fetch(
        "SELECT count(*), count(started), sum(id), (SELECT max(id) FROM store_run), "
        "(SELECT max(id) FROM store_auditentry) FROM store_run WHERE ended IS NULL"
    )


class _Courtesy:
    """Once nobody is waiting for a pass any more, it stands still while a request is being answered.

    Sharing the time would not do: each row that a page reads would wait its turn for the interpreter.
    """

    def __init__(self, since: float) -> None:
        self._since = since

    def __call__(self) -> None:
        give_way()
        if _serving and (now := time.monotonic()) > self._since:
            while _serving and time.monotonic() < now + LONGEST_PAUSE:
                time.sleep(SLICE)
            # Requests that never let up still leave it a little.
            self._since = time.monotonic() + SLICE * bool(_serving)


def _refresh() -> None:
    began = time.monotonic()
    try:
        scene = load_scene(pause=_Courtesy(began + PATIENCE))
        starts = {job: scene.next_start(job) for job in scene.jobs if job.plan.awaited}
        for job in sorted(starts, key=lambda job: starts[job] or scene.now):
            try:
                _work_out(scene, job, starts[job])
            except Exception:  # one job's must not cost the others theirs
                log.exception("The forecast of %s failed.", job.name)
    except Exception:
        log.exception("The forecast failed.")
    finally:
        connection.close()
        took = (ended := time.monotonic()) - began
        _shelf.fresh_until, _shelf.rest_until = ended + NEAR, ended + took * REST if took > 5 * PATIENCE else 0


def _work_out(scene: Scene, job: records.Job, start: datetime | None) -> None:
    cast = (*scene.family.all_upstream(job), job)
    basis = (
        start,
        scene.workers,
        [
            (
                o.version.id,
                o.standing,
                o.last_status is Status.FAILED,
                o.failures,
                o.behind,
                scene.history(o).enough,
                o.workspace.limits,
            )
            for o in cast
        ],
    )
    known = _shelf.answers.get(job.id)
    if not known or known[0] != basis or known[1] <= scene.now:
        # Until the work upstream begins, little that happens meanwhile bears on it.
        holds = min(start - scene.lead(job), scene.now + FAR) if start else scene.now
        answer = forecast(scene, job)
        _shelf.answers[job.id] = basis, scene.now if answer.at_risk else holds, answer
