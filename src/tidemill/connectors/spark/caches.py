"""Caches in Spark, whose Parquet tables have no transactions.

A cache is a view on rows that never change. A build writes its rows beside the old ones, where no reader looks: into a
new table, or into new partitions that carry its id. One ALTER VIEW then shows them, and stores its record with them.
"""

import re
import secrets
from contextlib import suppress
from urllib.parse import unquote

import msgspec

from tidemill.connectors.spark import notes
from tidemill.connectors.spark.link import Link
from tidemill.connectors.spark.script import SPELLING, literal, quote
from tidemill.core.errors import BadInput, suggest
from tidemill.warehouse.base import fits
from tidemill.warehouse.protocol import SqlError, Table

BUILD = "tidemill_build"
STORAGE = re.compile(r"tidemill_[0-9a-f]{16}_[0-9a-f]{12}")
# A folder's name holds these exactly. It would hold a timestamp in the writer's time zone.
PARTITION_TYPES = ("date", "string", "tinyint", "smallint", "int", "bigint", "boolean")
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class Version(msgspec.Struct, omit_defaults=True):
    """What a cache's view shows."""

    # In the cache's schema.
    storage: str
    columns: dict[str, str]
    partition: str | None = None
    # Each is `build/value`, or only `build` for NULL.
    parts: list[str] = []
    record: str = "{}"

    @property
    def key(self) -> str:
        return f"concat_ws('/', {BUILD}, cast({quote(self.partition or '')} as string))"


class Draft:
    """The next version of a cache. Its maker holds the table's lock."""

    def __init__(self, link: Link, table: Table) -> None:
        self._link, self._table, self._id = link, table, secrets.token_hex(6)
        self._old = notes.read(link, table.schema, table.name, Version).get(table.name)
        self._new: Version | None = None

    def in_full(self, sql: str, partition: str | None) -> int:
        columns = described(self._link, sql)
        name = f"{_prefix(self._table)}{self._id}"
        self._new = new = Version(name, columns, partition and _partition_among(columns, partition))
        layout = f" partitioned by ({quote(new.partition)}, {BUILD})" if new.partition else ""
        self._link.run(f"create table {self._storage(new)} using parquet{layout} as {self._rows(new, sql)}")
        if new.partition:
            return self._add_parts(new)
        return int(self._link.rows(f"select count(*) from {self._storage(new)}")[0][0])

    def in_part(self, sql: str, where: str) -> int | None:
        if not (old := self._old) or not old.partition or not fits(described(self._link, sql), old.columns):
            return None
        self._new = new = msgspec.structs.replace(old, parts=self._kept(old, where))
        self._link.run(f"insert into {self._storage(new)} by name {self._rows(new, sql)}")
        return self._add_parts(new)

    def preview(self) -> Table:
        """A temporary view of all that would be published."""
        assert self._new
        self._link.run(f"create temporary view tidemill_{self._id} as select {self._shown(self._new)}")
        return Table("", f"tidemill_{self._id}")

    def publish(self, record: str, exists: bool) -> None:
        # From here on its rows may be in use, even if the answer is lost.
        new, self._new = self._new, None
        assert new
        new.record = record
        notes.write(self._link, self._table, notes.select(new, self._shown(new)), exists)
        # Queries under way still read the old version. It goes with the next build, as does what fails to go here.
        with suppress(SqlError):
            drop_storage(self._link, self._table, but=[new.storage, (self._old or new).storage])
            if self._old and self._old.storage == new.storage:
                self._drop_parts(new, keep={*new.parts, *self._old.parts})

    def discard(self) -> None:
        if new := self._new:
            if self._old and self._old.storage == new.storage:
                self._link.run(f"alter table {self._storage(new)} drop if exists partition ({BUILD} = '{self._id}')")
            else:
                self._link.run(f"drop table if exists {self._storage(new)}")

    def _rows(self, version: Version, sql: str) -> str:
        if not (partition := version.partition):
            return sql
        columns = {name: quote(name) for name in version.columns}
        if version.columns[partition] == "string":
            problem = (
                f"Spark would store an empty {partition} as NULL. Give it a value, or use nullif({partition}, '')."
            )
            column = quote(partition)
            columns[partition] = f"if({column} in ('', '{NULL_FOLDER}'), raise_error({literal(problem)}), {column})"
        listed = ", ".join(f"{value} as {quote(name)}" for name, value in columns.items())
        return f"select {listed}, '{self._id}' as {BUILD} from ({sql}\n) as model"

    def _add_parts(self, new: Version) -> int:
        found = self._link.rows(
            f"select {new.key}, count(*) from {self._storage(new)} where {BUILD} = '{self._id}' group by 1"
        )
        new.parts = [*new.parts, *sorted(part for part, _ in found)]
        return sum(rows for _, rows in found)

    def _kept(self, old: Version, where: str) -> list[str]:
        if not (old.parts and old.partition):
            return []
        listed = ", ".join(f"({literal(part)}, {literal(part.partition('/')[2] or None)})" for part in old.parts)
        value = f"cast(value as {old.columns[old.partition]}) as {quote(old.partition)}"
        parts = f"select tidemill_part, {value} from values {listed} as parts (tidemill_part, value)"
        replaced = {row[0] for row in self._link.rows(f"select tidemill_part from ({parts}) as model where {where}")}
        return [part for part in old.parts if part not in replaced]

    def _drop_parts(self, version: Version, keep: set[str]) -> None:
        stored = {}
        for (path,) in self._link.rows(f"show partitions {self._storage(version)}"):
            value, build = (unquote(folder.partition("=")[2]) for folder in path.split("/"))
            part, named = (build, "null") if value == NULL_FOLDER else (f"{build}/{value}", literal(value))
            stored[part] = f"partition ({quote(version.partition or '')} = {named}, {BUILD} = '{build}')"
        # If a catalog spelled the values in another way, those in use would look like leftovers.
        if keep <= stored.keys() and (left := [spec for part, spec in stored.items() if part not in keep]):
            self._link.run(f"alter table {self._storage(version)} drop if exists {', '.join(left)}")

    def _shown(self, version: Version) -> str:
        parts = f"{version.key} in ({', '.join(map(literal, version.parts or ['']))})"
        where = f" where {parts}" if version.partition else ""
        return f"{', '.join(map(quote, version.columns))} from {self._storage(version)}{where}"

    def _storage(self, version: Version) -> str:
        return SPELLING.table(Table(self._table.schema, version.storage))


def described(link: Link, sql: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in link.rows(f"describe query {sql}")}


def drop_storage(link: Link, table: Table, but: list[str]) -> None:
    """Also what crashed builds have left."""
    for name in notes.names(link, table.schema, f"{_prefix(table)}*"):
        if name not in but:
            link.run(f"drop table if exists {SPELLING.table(Table(table.schema, name))}")


def _prefix(table: Table) -> str:
    return f"tidemill_{notes.digest(table.name)}_"


def _partition_among(columns: dict[str, str], wanted: str) -> str:
    if (name := next((name for name in columns if name.lower() == wanted.lower()), None)) is None:
        raise BadInput(f"The model has no column '{wanted}' to partition by. {suggest(wanted, columns)}")
    if columns[name] not in PARTITION_TYPES:
        raise BadInput(
            f"Spark cannot partition by '{name}', which is a {columns[name]}. Use a date, a whole number or text, "
            f"such as cast({name} as date)."
        )
    return name
