"""A process's place among the hosts: its heartbeat, and the lease that hangs on it."""

from collections.abc import Callable
from contextlib import suppress

from django.db import DatabaseError, transaction

from tidemill.engine.duty import Duty
from tidemill.engine.lease import Deposed
from tidemill.store import hosts
from tidemill.store.lookups import fetch
from tidemill.store.models import Counter, Host
lazy from tidemill.store.postgres.base import END_FROZEN_WRITER


class Membership(Duty):
    every = hosts.BEAT

    def __init__(self, host: Host, is_healthy: Callable[[], bool]) -> None:
        """A host that has stalled falls silent, so that others take over its work."""
        super().__init__()
        self.host = host
        self._is_healthy = is_healthy

    def perform(self) -> None:
        if self._is_healthy():
            hosts.beat(self.host)
        fetch(END_FROZEN_WRITER)

    def enter(self) -> None:
        hosts.beat(self.host)
        self.start()

    def leave(self) -> None:
        self.stopping.set()
        self.join(5)
        with suppress(DatabaseError):  # then its silence tells
            Host.objects.filter(id=self.host.id).delete()


class HostLease:
    """It is held by the host marked as leading, for as long as that host's heartbeat goes on."""

    poll = 0.5

    def __init__(self, host: Host, is_healthy: Callable[[], bool]) -> None:
        self._membership = Membership(host, is_healthy)
        self._own = Host.objects.filter(id=host.id)

    def acquire(self) -> bool:
        if not self._membership.ident:
            self._membership.enter()
        if not self._is_free():  # the usual answer, which needs no lock
            return False
        with transaction.atomic():
            if not self._is_free():
                return False
            Host.objects.filter(leads=True).update(leads=False)
            Counter.advance(Counter.LEASE)
            return bool(self._own.update(leads=True))

    def _is_free(self) -> bool:
        leads = {host.id: host.leads for host in hosts.live_hosts()}
        return leads.pop(self._membership.host.id, None) is not None and not any(leads.values())

    def confirm(self) -> None:
        if not self._own.filter(leads=True).exists():
            raise Deposed

    def release(self) -> None:
        if self._membership.ident:
            self._membership.leave()
