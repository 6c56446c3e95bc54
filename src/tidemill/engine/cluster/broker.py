"""Celery, used for dispatch alone: a message holds a claim's number, and nothing else."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from functools import cache

from celery import Celery
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError

from tidemill.core.errors import Unreachable
from tidemill.core.masking import Masker

log = logging.getLogger(__name__)

TASK = "tidemill.claim"
TIMEOUT = 3


def _app(url: str) -> Celery:
    app = Celery("tidemill", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=url,
        broker_transport_options={"socket_connect_timeout": TIMEOUT, "socket_timeout": TIMEOUT, "max_retries": 0},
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
        raise Unreachable(f"The broker does not answer: {Masker([url])(str(error))} Check its address.") from None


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
