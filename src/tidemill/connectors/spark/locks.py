"""Locks between sessions on any host, kept in Spark, which has none of its own.

A session makes a view for the lock, and holds it if it then finds no other session's. It rewrites the view as a sign of
life. One that stays unchanged belongs to a client that died or froze: its session is released, which stops its queries
and makes the server refuse its later ones, and only then is its view dropped.
"""

import random
import threading
import time
from contextlib import suppress

import msgspec

from tidemill.connectors.spark import notes
from tidemill.connectors.spark.link import Link
from tidemill.connectors.spark.script import SPELLING
from tidemill.core.errors import TidemillError
from tidemill.warehouse.protocol import Busy, Table
from tidemill.warehouse.records import RECORDS

# Seconds between signs of life, and without one.
BEAT, SILENCE = 2.0, 20.0


class Holder(msgspec.Struct):
    session: str
    user: str
    beat: float


class Locks:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._held: set[Table] = set()
        self._changing, self._closed = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def take(self, lock: str, wait: bool = True) -> None:
        view, first_seen = self._view(lock), dict[tuple[str, float], float]()
        while not self._try(lock, view):
            if not wait:
                raise Busy
            time.sleep(random.uniform(0, 0.3))
            while others := self._others(lock):
                for name, holder in others.items():
                    if time.monotonic() - first_seen.setdefault((name, holder.beat), time.monotonic()) > SILENCE:
                        self._evict(name, holder)
                time.sleep(random.uniform(0.1, 0.5))
        if not self._heart.ident:
            self._heart.start()

    def give_back(self, lock: str) -> None:
        # If this fails, the lock falls silent, and the next session takes it.
        with self._changing, self._link.tidying():
            self._held.discard(view := self._view(lock))
            notes.remove(self._link, view)

    def close(self) -> None:
        self._closed.set()
        if self._heart.ident:
            self._heart.join()

    def _try(self, lock: str, view: Table) -> bool:
        try:
            self._sign(view, exists=False)
            if not self._others(lock):
                with self._changing:
                    self._held.add(view)
                return True
        except BaseException:
            self.give_back(lock)
            raise
        notes.remove(self._link, view)
        return False

    def _others(self, lock: str) -> dict[str, Holder]:
        found = notes.read(self._link, RECORDS.schema, f"lock_{notes.digest(lock)}_*", Holder)
        return {name: holder for name, holder in found.items() if holder.session != self._link.session}

    def _evict(self, name: str, holder: Holder) -> None:
        self._link.release(holder.session, holder.user)
        for left in notes.names(self._link, RECORDS.schema, f"{staging_prefix(holder.session)}*"):
            self._link.run(f"drop table if exists {SPELLING.table(Table(RECORDS.schema, left))}")
        notes.remove(self._link, Table(RECORDS.schema, name))

    def _beat(self) -> None:
        while not self._closed.wait(BEAT):
            with self._changing, suppress(TidemillError):
                for view in self._held:
                    self._sign(view, exists=True)

    def _sign(self, view: Table, exists: bool) -> None:
        notes.write(self._link, view, notes.select(Holder(self._link.session, self._link.user, time.time())), exists)

    def _view(self, lock: str) -> Table:
        return Table(RECORDS.schema, f"lock_{notes.digest(lock)}_{notes.digest(self._link.session)}")


def staging_prefix(session: str) -> str:
    """Of the tables that hold rows on their way into Spark."""
    return f"data_{notes.digest(session)}_"
