"""Celery, used for dispatch alone: a message holds a claim's number, and nothing else."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from celery import Celery
from celery.backends.base import DisabledBackend
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from tidemill.cluster import BROKER
from tidemill.core.errors import Unreachable

log = logging.getLogger(__name__)

TASK = "tidemill.claim"
TIMEOUT = 3


class _Celery(Celery):  # type: ignore[misc]
    """CELERY_BROKER_URL and its kin outrank any setting, and on these hosts they are another app's."""

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(self.conf.tidemill_url, **options)

    connection_for_read = connection_for_write

    def _get_backend(self) -> Any:
        return DisabledBackend(self)


def _verified(url: str) -> str:
    """Left to itself, Celery accepts any certificate."""
    if not url.startswith("rediss:") or "ssl_cert_reqs=" in url:
        return url
    return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"


def _app(url: str) -> Celery:
    app = _Celery("tidemill", set_as_current=False, fixups=[])
    app.conf.update(
        tidemill_url=_verified(url),
        broker_transport_options={"socket_connect_timeout": TIMEOUT, "socket_timeout": TIMEOUT, "max_retries": 0}
        # Under the usual names, our workers would deliver again the long tasks of any other app on this Redis.
        | {f"{name}_key": f"tidemill.{name}" for name in ("unacked", "unacked_index", "unacked_mutex")},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    return app


def _queue(name: str) -> Queue:
    return Queue(full := f"tidemill.{name}", Exchange(full), routing_key=full)


def check(url: str) -> None:
    try:
        with _app(url).connection_for_write() as link:
            link.ensure_connection(max_retries=0)
    except OperationalError as error:
        raise Unreachable(f"The broker does not answer: {error} Check {BROKER}.") from None


class Publisher(threading.Thread):
    """A thread of its own, so that a broker which hangs never holds up the scheduler."""

    def __init__(self, url: str) -> None:
        super().__init__(name="publisher", daemon=True)
        self._app = _app(url)
        self._waiting: queue.SimpleQueue[tuple[int, str]] = queue.SimpleQueue()
        self.start()

    def publish(self, claim: int, name: str) -> None:
        self._waiting.put((claim, name))

    def run(self) -> None:
        failed_at = None
        while True:
            claim, name = self._waiting.get()
            if failed_at and time.monotonic() < failed_at + TIMEOUT:
                continue
            try:
                self._app.send_task(TASK, [claim], queue=_queue(name), ignore_result=True)
                failed_at = None
            except Exception as error:
                if not failed_at:
                    log.warning("The broker does not answer, so steps start a few seconds late: %s", error)
                failed_at = time.monotonic()


# One for the process, whatever the number of its terms.
publisher = cache(Publisher)


def consume(url: str, names: list[str], on_claim: Callable[[int], None]) -> None:
    """In the background. No further message is taken from the broker until `on_claim` has returned."""
    app = _app(url)
    app.conf.task_queues = [_queue(name) for name in names]

    def take(claim: int) -> None:
        on_claim(int(claim))

    app.task(name=TASK, shared=False, lazy=False)(take)
    # It logs a traceback for each try while the broker is down, which the publisher has said in a line.
    logging.getLogger("celery").setLevel(logging.CRITICAL)
    logging.getLogger("kombu").setLevel(logging.CRITICAL)

    def serve() -> None:
        app.set_current()
        while True:
            app.WorkController(pool="solo", without_mingle=True, without_gossip=True, without_heartbeat=True).start()
            log.warning("Celery's consumer has stopped, and is being started again.")
            time.sleep(TIMEOUT)

    threading.Thread(target=serve, name="celery", daemon=True).start()
