"""The servers and workers of a cluster, and their health."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db.models import Count, DurationField, ExpressionWrapper, F
from django.db.models.functions import Now

from tidemill.store.hosts import LEADER_LOST, WORKER_LOST
from tidemill.store.models import Claim, Host, Workspace

Health = Literal["leading", "standing by", "healthy", "draining", "other code", "silent", "lost"]


@dataclass
class HostInfo:
    role: str
    machine: str
    pid: int
    version: str
    health: Health
    started: datetime
    seen: datetime
    queues: list[str]
    # Steps that it has, of those that it can run at once.
    running: int
    slots: int


def describe_hosts() -> list[HostInfo]:
    code = Workspace.objects.filter(from_files=True).values_list("code", flat=True).first()
    running = dict(Claim.objects.filter(done=None).values_list("host").annotate(Count("id")))
    hosts = Host.objects.annotate(silence=ExpressionWrapper(Now() - F("seen"), DurationField()))
    return [
        HostInfo(
            role=host.role,
            machine=host.machine,
            pid=host.pid,
            version=host.version,
            health=_health(host, host.silence, code),
            started=host.started,
            seen=host.seen,
            queues=host.queues,
            running=running.get(host.id, 0),
            slots=host.slots,
        )
        for host in hosts.order_by("machine", "started")
    ]


def _health(host: Host, silence: timedelta, code: str | None) -> Health:
    if silence > LEADER_LOST:
        return "lost" if silence > WORKER_LOST else "silent"
    if host.role != Host.Role.WORKER:
        return "leading" if host.leads else "standing by"
    return "draining" if not host.slots else "healthy" if host.code == code else "other code"
