"""What Tidemill notes about tables, kept in the warehouse so that it commits with them."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from tidemill.warehouse.protocol import Table, literal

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


def select(names: Iterable[str] | None) -> str:
    chosen = "true" if names is None else f"name in ({', '.join(map(literal, [*names, '']))})"
    return f"select name, record from {RECORDS} where {chosen}"


def change(name: str, text: str | None, *, exists: bool) -> str:
    if text is None:
        return f"delete from {RECORDS} where name = {literal(name)}"
    if exists:
        return f"update {RECORDS} set record = {literal(text)} where name = {literal(name)}"
    return f"insert into {RECORDS} values ({literal(name)}, {literal(text)})"


def overlaid(rows: dict[str, str], changes: dict[str, str | None]) -> dict[str, str]:
    if not changes:
        return rows
    found = rows.copy()
    for name, text in changes.items():
        if text is None:
            found.pop(name, None)
        else:
            found[name] = text
    return found
