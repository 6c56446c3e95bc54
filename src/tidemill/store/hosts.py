"""Which servers and workers are running. On one machine a lock file says so, and on PostgreSQL their heartbeats."""

import os
import socket
import uuid
from datetime import timedelta
from importlib.metadata import version
from typing import Any

from django.db import connection
from django.db.models import Func, IntegerField
from django.db.models.functions import Now

from tidemill import presence
from tidemill.cluster import DATABASE
from tidemill.core.errors import Conflict
from tidemill.home import in_development
from tidemill.presence import DEFAULT_PORT, Presence, worker_limit
from tidemill.storage import storage_of
from tidemill.store.database import current_home, is_shared
from tidemill.store.models import Host
from tidemill.store.vault import KEY_VARIABLE, sign

BEAT = 1.0
# After so long a silence, a leader is replaced, and a worker's steps are given up.
LEADER_LOST, WORKER_LOST = timedelta(seconds=5), timedelta(seconds=15)
# Until then, people can see that it was lost.
FORGOTTEN = timedelta(hours=1)


def this_process(role: Host.Role, **facts: Any) -> Host:
    """Not yet saved."""
    return Host(
        id=uuid.uuid4(),
        role=role,
        machine=socket.gethostname(),
        folder=str(current_home().project),
        pid=os.getpid(),
        version=version("tidemill"),
        key=_key(clone=in_development()),
        shares_files=storage_of(current_home()).shared,
        **facts,
    )


def beat(host: Host) -> None:
    """Also brings back one that has been forgotten."""
    changing = {"seen": Now(), "slots": host.slots, "code": host.code}
    session = Func(function="pg_backend_pid", output_field=IntegerField())
    if not Host.objects.filter(id=host.id).update(**changing, session=session):
        Host.objects.filter(seen__lt=Now() - FORGOTTEN).delete()
        host.save(force_insert=True)
        beat(host)


def live_workers() -> list[Host]:
    return list(Host.objects.filter(role=Host.Role.WORKER, seen__gt=Now() - WORKER_LOST))


def live_hosts() -> list[Host]:
    """Those that are surely running now."""
    if not is_shared():
        return []
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_stat_clear_snapshot()")
    return list(
        Host.objects.raw(
            "SELECT * FROM store_host WHERE seen > clock_timestamp() - %s "
            "AND session IN (SELECT pid FROM pg_stat_activity) ORDER BY leads DESC, started",
            [LEADER_LOST],
        )
    )


def find_server() -> Presence | None:
    """The `tidemill up` that leads, or else any."""
    if not is_shared():
        return presence.find_server(current_home())
    server = next((host for host in live_hosts() if host.role == Host.Role.SERVER), None)
    return Presence(server.pid, server.url, server.watching, server.slots) if server else None


def worker_count() -> int:
    """How many steps can run at once."""
    remote = sum(host.slots for host in live_workers()) if is_shared() else 0
    return remote or ((server := find_server()) and server.workers) or worker_limit()


def public_url() -> str:
    if url := os.environ.get("TIDEMILL_URL", "").rstrip("/"):
        return url
    return ((server := find_server()) and server.url) or f"http://127.0.0.1:{DEFAULT_PORT}"


def require_same_key() -> None:
    """Secrets that this process sealed with another key would be lost to the others.

    A clone signs differently: among real hosts, it would fire no slot when it led, and swallow the reports it took.
    """
    clone = in_development()
    if other := next((host for host in live_hosts() if host.key != _key(clone=clone)), None):
        who = f"The {other.role} on {other.machine} (process {other.pid})"
        if other.key == _key(clone=not clone):
            how = "without" if clone else "with"
            raise Conflict(f"{who} runs {how} TIDEMILL_DEV. Give a clone a {DATABASE} of its own.")
        raise Conflict(f"{who} has another key. Give every host the same {KEY_VARIABLE}.")


def _key(*, clone: bool) -> str:
    return sign("clone" if clone else "host")
