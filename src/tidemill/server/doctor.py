"""Checks what Tidemill depends on and cannot mend by itself."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import Literal

from django.db import connection
from django.utils import timezone

from tidemill import cluster
from tidemill.actions.actor import Actor
from tidemill.actions.connections import check_connection
from tidemill.actions.mailing import account_mailer
from tidemill.core.errors import TidemillError
from tidemill.engine.cluster.setup import check_setup
from tidemill.home import Home, in_development
from tidemill.storage import storage_of
from tidemill.store.database import is_shared
from tidemill.store.hosts import find_server, live_workers
from tidemill.store.models import Alert, AuditEntry, Run
from tidemill.store.queries.hosts import describe_hosts
from tidemill.store.sealed import locked_connections
from tidemill.store.vault import KEY_VARIABLE
lazy from tidemill.engine.cluster import broker

LITTLE_SPACE, TOO_LITTLE_SPACE = 1_000_000_000, 50_000_000
CLOCK_SLACK, HOSTS_SLACK = 60, 2


@dataclass
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str


class Worry(TidemillError):
    """It works, but someone should look."""


def examine(actor: Actor, home: Home) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "key": partial(_key, home),
        "disk": partial(_disk, home),
        "clock": partial(_clock, home),
        "state": _state,
        "scheduler": partial(_scheduler, home),
        "mail": _mail,
    }
    if is_shared() or storage_of(home).shared:
        checks["cluster"] = partial(_cluster, home)
    for workspace in actor.workspaces():
        for name in workspace.connections.order_by("name").values_list("name", flat=True):
            label = name if workspace.from_files else f"{workspace.name}/{name}"
            checks[f"connection {label}"] = partial(check_connection, actor, workspace, name)
    for name, check in checks.items():
        try:
            yield Finding(name, "ok", check())
        except (TidemillError, OSError) as error:
            yield Finding(name, "warning" if isinstance(error, Worry) else "failed", str(error))


def _key(home: Home) -> str:
    if locked := locked_connections():
        raise TidemillError(f"It does not open the secrets of {', '.join(locked)}. Bring back the key that did.")
    if os.environ.get(KEY_VARIABLE):
        return f"{KEY_VARIABLE} opens every secret."
    if home.key.stat().st_mode & 0o077:
        raise TidemillError(f"Other users may read it. Run: chmod 600 {home.key}")
    return f"{home.key} is private, and opens every secret."


def _disk(home: Home) -> str:
    free = shutil.disk_usage(home.state).free
    if free < LITTLE_SPACE:
        raise (TidemillError if free < TOO_LITTLE_SPACE else Worry)(f"Only {free // 10**6} MB are free. Make room.")
    return f"{free / 10**9:,.1f} GB are free."


def _clock(home: Home) -> str:
    """Against what there is to compare it with, since no outside server is asked."""
    now = timezone.now()
    newest = [
        Run.objects.order_by("id").values_list("requested", flat=True).last(),
        AuditEntry.objects.order_by("id").values_list("at", flat=True).last(),
    ]
    if ((latest := max(filter(None, newest), default=now)) - now).total_seconds() > CLOCK_SLACK:
        raise TidemillError(f"It is behind the history, which reaches {latest:%Y-%m-%d %H:%M} UTC. Set it right.")
    if is_shared():
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp()")
            if (gap := abs((cursor.fetchone()[0] - timezone.now()).total_seconds())) > HOSTS_SLACK:
                raise Worry(f"It differs from PostgreSQL's by {gap:.0f} seconds. Keep all hosts on NTP.")
    with TemporaryFile(dir=home.state) as file:
        if (gap := abs(os.fstat(file.fileno()).st_mtime - time.time())) > CLOCK_SLACK:
            raise Worry(f"It differs from that of the disk's server by {gap:.0f} seconds. Set both right.")
    return f"It is {now:%Y-%m-%d %H:%M:%S} UTC, which agrees with the history and the disk."


def _state() -> str:
    if is_shared():
        return f"It is the PostgreSQL database {connection.settings_dict['NAME']}."
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA quick_check(1)")
        if (verdict := cursor.fetchone()[0]) != "ok":
            raise TidemillError(f"The state database is damaged: {verdict}. Restore a backup.")
    return "The state database is sound."


def _scheduler(home: Home) -> str:
    if in_development():
        raise Worry(f"TIDEMILL_DEV is set, so no slot fires and messages land in {home.outbox}.")
    if (server := find_server()) is None:
        raise Worry("It is not running, so no slot fires. Start it with `tidemill up`.")
    return f"It is running at {server.url}."


def _cluster(home: Home) -> str:
    check_setup(home)
    if not (url := cluster.broker_url()):
        return "Steps run on the host that leads."
    broker.check(url)
    if not (workers := live_workers()):
        raise TidemillError("No worker is running, so no step starts. Start one with `tidemill worker`.")
    if other := [host.machine for host in describe_hosts() if host.health == "other code"]:
        raise Worry(f"The workers on {', '.join(other)} have other code than was applied. Deploy the same files.")
    return f"The broker answers. Workers: {len(workers)}."


def _mail() -> str:
    if stuck := Alert.objects.filter(next_try__isnull=False, error__isnull=False).order_by("id").last():
        raise TidemillError(f"Alerts are not getting out: {stuck.error}")
    if (mailer := account_mailer()) is None:
        raise Worry("The files have no connection of kind smtp, so invitations and password resets go by link only.")
    return f"Invitations and password resets go through '{mailer.name}'."
