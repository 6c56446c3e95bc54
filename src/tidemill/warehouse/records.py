"""What Tidemill notes about tables, kept in the warehouse so that it commits with them."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from tidemill.warehouse.protocol import Table, literal

if TYPE_CHECKING:
    from tidemill.warehouse.base import SqlWarehouse

RECORDS = Table("_tidemill", "records")
CREATE = f"create schema if not exists {RECORDS.schema}; create table if not exists {RECORDS} (name text, record text)"
# Stands for every table, after a script whose writes are not all known.
ANY_TABLE = "*.*"


class Build(msgspec.Struct, omit_defaults=True):
    """How a cache was made."""

    # Of its SQL and options.
    signature: str
    full_at: datetime
    # When the newest partitions were last replaced.
    current_at: datetime
    # The version of each input at that time. None once something else has changed its rows.
    inputs: dict[str, str | None] | None = None


class Record(msgspec.Struct, omit_defaults=True):
    written: datetime | None = None
    # Differs after each write.
    version: str | None = None
    # The workspace that made it as a view or a cache. Nothing without an owner is ever dropped.
    owner: str | None = None
    view: str | None = None
    build: Build | None = None
    columns: dict[str, str] | None = None


def load(warehouse: "SqlWarehouse", names: Iterable[str] | None = None) -> dict[str, Record]:
    chosen = "name like '%.%'" if names is None else f"name in ({', '.join(map(literal, [*names, '']))})"
    rows = warehouse.rows(f"select name, record from {RECORDS} where {chosen}")
    return {name: msgspec.json.decode(record, type=Record) for name, record in rows}


def save(warehouse: "SqlWarehouse", name: str, value: object, *, new: bool = False) -> None:
    """The caller holds the lock for that name. It may know that there is no row yet."""
    text = literal(msgspec.json.encode(value).decode())
    if new or not warehouse.execute(f"update {RECORDS} set record = {text} where name = {literal(name)}"):
        warehouse.execute(f"insert into {RECORDS} values ({literal(name)}, {text})")


def forget(warehouse: "SqlWarehouse", name: str) -> None:
    warehouse.execute(f"delete from {RECORDS} where name = {literal(name)}")
