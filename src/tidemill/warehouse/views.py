"""Keeps a warehouse's views as its models say.

The models are stored in the warehouse with their revision, so a session that was opened for an older run
still works towards the newest ones. `settle` compares them with what is there, and may be repeated at any time.
"""

import re
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import msgspec

from tidemill.warehouse.protocol import Busy, SqlError, Table
from tidemill.warehouse.records import Record
lazy from tidemill.warehouse.base import SqlWarehouse

LOCK = "models"


class Wanted(msgspec.Struct, omit_defaults=True):
    # None if it can be read here only from its cache; `otherwise` then says why.
    sql: str | None = None
    otherwise: str = ""
    reads: list[str] = []
    # The table of its cache on this connection.
    cache: str | None = None

    def view(self, name: str, known: dict[str, Record]) -> str | None:
        if self.cache and self.cache in known and known[self.cache].build:
            return None if self.cache == name else f"select * from {Table.named(self.cache).sql}"
        return self.sql


# By name, each after those that it reads.
Models = dict[str, Wanted]


class Seen(NamedTuple):
    revision: int
    models: Models
    caches: set[str | None]
    # For each table, the models whose view may follow from writing it.
    waiting: dict[str, list[str]]

    @classmethod
    def of(cls, revision: int, models: Models) -> Seen:
        waiting: dict[str, list[str]] = {}
        for name, wanted in models.items():
            elsewhere = [wanted.cache] if wanted.cache and wanted.cache != name else []
            for table in (wanted.reads if wanted.sql else []) + elsewhere:
                waiting.setdefault(table, []).append(name)
        return cls(revision, models, {wanted.cache for wanted in models.values()}, waiting)


class Views:
    # For each warehouse, the latest models that this process has seen there.
    _seen: ClassVar[dict[str, Seen]] = {}
    _settled: ClassVar[dict[str, int]] = {}

    def __init__(self, warehouse: SqlWarehouse, owner: str, place: str) -> None:
        self._warehouse, self.owner = warehouse, owner
        self._place = f"{owner} {place}"
        # These names have no dot, which sets them apart from tables.
        self._revision_row, self._models_row = (f"{row} of {owner}".replace(".", "_") for row in ("revision", "models"))
        self._settling = False

    def ensure(self, revision: int, derive: Callable[[], Models]) -> None:
        """Costs little once this process has seen the revision in place."""
        warehouse = self._warehouse
        # A server's database may have been emptied or restored meanwhile.
        if self._settled.get(self._place) == revision and (
            warehouse.sees_all_writes or self._stored().revision >= revision
        ):
            return
        if self._stored().revision < revision:
            with warehouse.holding(LOCK), warehouse.transaction():
                if self._stored().revision < revision:
                    warehouse.save(self._models_row, derive())
                    warehouse.save(self._revision_row, revision)
        if None not in self.settle().values():
            self._settled[self._place] = revision

    def after_writing(self, written: dict[str, Record]) -> None:
        """Lets the models appear that waited for these tables."""
        if self._settling:
            return
        _, models, caches, waiting = self._stored()
        doubtful = {name for table in written for name in waiting.get(table, ())}
        doubtful |= {name for name, record in written.items() if name in models and not record.build}
        known = self._warehouse.records([*doubtful, *(models[n].cache or n for n in doubtful)]) if doubtful else {}
        if any(record.build and name not in caches for name, record in written.items()) or any(
            not _as_wanted(name, models[name], known) for name in doubtful
        ):
            self.settle()

    def read(self, table: str) -> bool:
        return any(table in wanted.reads for wanted in self._stored().models.values())

    def names(self) -> list[str]:
        return list(self._stored().models)

    def cache_of(self, model: str) -> str | None:
        return self._stored().models.get(model, Wanted()).cache

    def problem_with(self, sql: str) -> str | None:
        """After "no such table": why a model that the SQL names cannot be read. Empty if it now can."""
        text = sql.lower().replace('"', "")
        named = [name for name in self._stored().models if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]
        if self._settling or not named:
            return None
        problems = self.settle()
        return next(filter(None, map(problems.get, named)), "")

    def settle(self) -> dict[str, str | None]:
        """Returns why each missing model is missing; None if it must be tried again."""
        self._settling = True
        try:
            with self._warehouse.holding(LOCK):
                return self._settle(self._stored().models)
        finally:
            self._settling = False

    def _settle(self, models: Models) -> dict[str, str | None]:
        known = self._warehouse.records()
        if not models and not any(record.owner == self.owner for record in known.values()):
            return {}
        present = self._warehouse.objects()
        known = {name: record for name, record in known.items() if name in present}
        caches = {wanted.cache for wanted in models.values()}
        problems: dict[str, str | None] = {}
        for name, wanted in models.items():
            if name in present and not (name in known and known[name].owner):
                problems[name] = f"A {present[name]} that Tidemill did not make has the name of the model {name}."
            elif not _as_wanted(name, wanted, known):
                problems |= self._make(name, wanted, known, present, problems)
        for name, record in known.items():
            if record.owner == self.owner and name not in models and name not in caches:
                try:
                    self._replace(name, None, known, present)
                except Busy, SqlError:  # such as a user's view on it
                    problems[name] = None
        return problems

    def _make(
        self,
        name: str,
        wanted: Wanted,
        known: dict[str, Record],
        present: dict[str, str],
        problems: dict[str, str | None],
    ) -> dict[str, str | None]:
        sql = wanted.view(name, known)
        missing = [table for table in wanted.reads if table not in present] if sql == wanted.sql else []
        problem = f"{name} {wanted.otherwise}"
        try:
            if cause := next(filter(None, map(problems.get, missing)), None):
                problem = f"{name} is waiting for {', '.join(missing)}. {cause}"
            elif sql:
                try:
                    self._replace(name, sql, known, present)
                    return {}
                except SqlError as error:
                    problem = f"The model {name} cannot be read. {SqlError(error.problem, error.line, sql)}"
                    if missing and error.about_missing_table:
                        problem = (
                            f"{name} is waiting for {', '.join(missing)}, which no job has made yet. "
                            "Run the job that does, or correct the name."
                        )
            if name in present:
                self._replace(name, None, known, present)
        except Busy, SqlError:
            return {name: None}
        return {name: problem}

    def _replace(self, name: str, sql: str | None, known: dict[str, Record], present: dict[str, str]) -> None:
        warehouse, table = self._warehouse, Table.named(name)
        # Whoever is writing it settles afterwards, so there is no need to hold up every session meanwhile.
        with warehouse.transaction(table, wait=False):
            if (record := warehouse.records([name]).get(name)) != known.get(name) and record and name in present:
                raise Busy
            if sql:
                warehouse.put_view(table, sql, present.get(name))
                warehouse.save(name, record := Record(owner=self.owner, view=sql))
            else:
                warehouse.drop(table, present[name])
                warehouse.save(name, None)
        if sql and record:
            present[name], known[name] = "view", record
        else:
            del present[name]

    def _stored(self) -> Seen:
        revision = int(self._row(self._revision_row) or -1)
        if (seen := self._seen.get(self._place)) is None or seen.revision != revision:
            seen = Seen.of(revision, msgspec.json.decode(self._row(self._models_row) or "{}", type=Models))
            self._seen[self._place] = seen
        return seen

    def _row(self, name: str) -> str | None:
        return self._warehouse.stored([name]).get(name)


def _as_wanted(name: str, wanted: Wanted, known: dict[str, Record]) -> bool:
    if name not in known:
        return False
    view = wanted.view(name, known)
    return known[name].view == view if view else wanted.cache == name and known[name].build is not None
