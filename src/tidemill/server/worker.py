"""Starts `tidemill worker`, and stops it in order."""

import logging
import signal
import time

from tidemill import cluster
from tidemill.core.errors import BadInput
from tidemill.core.words import counted
from tidemill.home import Home
from tidemill.presence import worker_limit
from tidemill.server.logs import greet, start_logging
from tidemill.store.database import open_state
from tidemill.store.vault import KEY_VARIABLE
lazy from tidemill.engine.cluster import broker
lazy from tidemill.engine.cluster.agent import Agent
lazy from tidemill.engine.cluster.membership import Membership
lazy from tidemill.engine.cluster.setup import check_setup
lazy from tidemill.engine.housekeeping import Trimming
lazy from tidemill.spec.editions import code_hash
lazy from tidemill.store.hosts import this_process
lazy from tidemill.store.models import Host
lazy from tidemill.store.sealed import locked_connections

log = logging.getLogger(__name__)

DRAIN_SECONDS = 60
STALLED_AFTER = 30


def work(home: Home, queues: list[str]) -> None:
    """Until Ctrl-C or SIGTERM."""
    if not (url := cluster.broker_url()):
        raise BadInput(f"A worker is for a cluster, and needs {cluster.BROKER}. On one machine, `tidemill up` is all.")
    start_logging()
    open_state(home)

    check_setup(home)
    if locked := locked_connections():
        raise BadInput(
            f"This key does not open the secrets of {', '.join(locked)}. Set {KEY_VARIABLE} as on the server."
        )
    broker.check(url)
    host = this_process(Host.Role.WORKER, queues=queues, slots=worker_limit(), code=code_hash(home.project))
    signals: list[float] = []
    with Agent(home, host) as agent:

        def on_signal(*_: object) -> None:
            signals.append(time.monotonic())
            agent.knock()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        membership = Membership(host, lambda: time.monotonic() - agent.last_turn < STALLED_AFTER)
        membership.enter()
        agent.callback(membership.leave)
        Trimming(home).start()
        broker.consume(url, queues, agent.hear_of)
        greet(
            f"This worker runs up to {counted(host.slots, 'step')} at once, from: {', '.join(queues)}. Ctrl-C stops it."
        )
        while not signals:
            agent.turn()
        host.slots = 0
        if agent.running:
            log.info("Taking no more steps, and giving those under way a minute. Another Ctrl-C interrupts them.")
        while agent.running and not signals[1:] and time.monotonic() < signals[0] + DRAIN_SECONDS:
            agent.turn()
        agent.interrupt()
    log.info("Stopped.")
