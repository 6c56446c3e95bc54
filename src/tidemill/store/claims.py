"""What the leader and the remote workers write of a claim. Plain SQL, as each step passes through all of it.

A worker's statements stand alone, outside the transactions that take turns, and each touches one row.
"""

from collections.abc import Collection
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from tidemill.store.lookups import fetch
from tidemill.store.models import Claim

# A claim that has been on offer for so long has lost its message.
OVERLOOKED = timedelta(seconds=2)
_MAY_TAKE = (
    "host IS NULL AND stopping IS NULL AND queue = ANY(%(queues)s) "
    "AND (NOT needs_code OR %(code)s = (SELECT code FROM store_workspace WHERE from_files))"
)


class Taker(NamedTuple):
    host: UUID
    queues: list[str]
    code: str


class Taken(NamedTuple):
    id: int
    order: str
    workspace: int
    revision: int


class News(NamedTuple):
    id: int
    started: str | None
    progress: str | None
    done: str | None


# The leader's side, inside its rounds.


def offer(claims: list[Claim]) -> list[int]:
    if not claims:
        return []
    names = ("workspace", "run", "position", "queue", "order", "needs_code")
    columns = ", ".join(f'"{name}"' for name in names)
    rows = ", ".join([f"({'%s, ' * len(names)}false)"] * len(claims))
    values = [getattr(claim, name) for claim in claims for name in names]
    return [row[0] for row in fetch(f"INSERT INTO store_claim ({columns}, news) VALUES {rows} RETURNING id", values)]


def take_news() -> list[News]:
    """A claim with an outcome is erased as that is read."""
    rows = fetch(
        "WITH ended AS (DELETE FROM store_claim WHERE done IS NOT NULL RETURNING id, started, progress, done), "
        "going AS (UPDATE store_claim SET news = false WHERE news AND done IS NULL "
        "RETURNING id, started, progress, NULL) "
        "SELECT * FROM ended UNION ALL SELECT * FROM going ORDER BY id"
    )
    return [News(*row) for row in rows]


def withdraw(claims: Collection[int]) -> list[int]:
    """Those of them that no worker had taken."""
    sql = "DELETE FROM store_claim WHERE id = ANY(%s) AND host IS NULL RETURNING id"
    return [row[0] for row in fetch(sql, [list(claims)])]


def give_up(host: UUID) -> list[int]:
    """The claims of a worker that is gone. An outcome that it left in time stands."""
    return [row[0] for row in fetch("DELETE FROM store_claim WHERE host = %s AND done IS NULL RETURNING id", [host])]


# A worker's side.


def take(taker: Taker, claim: int | None) -> Taken | None:
    """That claim, or else the oldest that has been overlooked. Losing the race for it is normal."""
    which = "offered < now() - %(age)s" if claim is None else "id = %(id)s"
    rows = fetch(
        "UPDATE store_claim SET host = %(host)s WHERE id = "
        f"(SELECT id FROM store_claim WHERE {which} AND {_MAY_TAKE} ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) "
        'RETURNING id, "order", workspace, (SELECT revision FROM store_workspace w WHERE w.id = workspace)',
        taker._asdict() | {"id": claim, "age": OVERLOOKED},
    )
    return Taken(*rows[0]) if rows else None


def report(host: UUID, news: News) -> bool:
    """False if the claim is no longer this worker's."""
    return bool(
        fetch(
            "UPDATE store_claim SET news = true, started = coalesce(%(started)s, started), "
            "progress = %(progress)s, done = %(done)s WHERE id = %(id)s AND host = %(host)s "
            "RETURNING pg_notify('tidemill_scheduler', '')",
            news._asdict() | {"host": host},
        )
    )


def held_by(host: UUID) -> dict[int, bool]:
    """Its claims that have no outcome, and whether each is to be stopped."""
    return dict(fetch("SELECT id, stopping IS NOT NULL FROM store_claim WHERE host = %s AND done IS NULL", [host]))
