"""Pings an outside monitor while the scheduler is healthy, so that someone notices when it is not."""

import logging
import time

lazy import httpx

from tidemill.core.errors import Forbidden
from tidemill.engine.duty import Duty
from tidemill.engine.scheduler import Scheduler
from tidemill.home import in_development
from tidemill.store.models import Workspace
lazy from tidemill.connectors import addresses, http

log = logging.getLogger(__name__)
PING_EVERY = 60


class Heartbeat(Duty):
    every = 5.0

    def __init__(self) -> None:
        super().__init__()
        self._pinged: dict[str, float] = {}

    def perform(self) -> float:
        if in_development():  # a clone must not vouch for the real one
            return PING_EVERY
        rest: float = PING_EVERY
        for workspace in Workspace.objects.filter(definition__heartbeat__isnull=False):
            url = workspace.definition["heartbeat"]
            due = url and time.monotonic() >= self._pinged.get(url, -PING_EVERY) + PING_EVERY
            if due and Scheduler.is_healthy():
                self._pinged[url] = time.monotonic()
                _ping(url, workspace.guarded)
            rest = min(rest, self._pinged.get(url, 0) + PING_EVERY - time.monotonic()) if url else rest
        return rest


def _ping(url: str, guarded: bool) -> None:

    try:
        with (
            addresses.guard("heartbeat", guarded),
            http.client(10, direct=guarded) as client,
            client.stream("GET", url) as answer,
        ):
            problem = None if answer.is_success else f"it answered {answer.status_code}"
    except httpx.HTTPError as error:
        problem = type(error).__name__
    except Forbidden as error:
        problem = str(error).rstrip(".")
    if problem:
        log.warning("The heartbeat was not received: %s.", problem)
