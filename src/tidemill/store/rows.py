"""Writes the scheduler's records in bulk. Its rounds are too short for the ORM's cost on each object."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import msgspec
from django.db import connection, models
from django.db.backends.utils import CursorWrapper


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _time(value: datetime) -> str:
    """As Django keeps it in SQLite."""
    return value.astimezone(UTC).isoformat(" ")[:-6]


class Writer:
    def __init__(self, model: type[models.Model], key: list[str], columns: Iterable[str], **paths: str) -> None:
        """Each column takes the record's attribute of the same name, unless `paths` gives another."""
        self._table = model._meta.db_table
        self._key = key
        self._others = [column for column in columns if column not in key]
        names = self._others + key
        self._read = attrgetter(*(paths.get(name, name) for name in names))
        adapters: dict[type, Callable[[Any], Any]] = {
            models.DateTimeField: _time if connection.vendor == "sqlite" else datetime.isoformat,
            models.JSONField: _json,
        }
        kinds = [type(model._meta.get_field(name)) for name in names]
        self._adapters = [(index, adapters[kind]) for index, kind in enumerate(kinds) if kind in adapters]
        quoted = [f'"{name}"' for name in names]
        others, keys = quoted[: len(self._others)], quoted[len(self._others) :]
        self._insert = f"INSERT INTO {self._table} ({', '.join(quoted)}) VALUES ({', '.join(['%s'] * len(names))})"
        changed = ", ".join(f"{name} = excluded.{name}" for name in others)
        self._upsert = f"{self._insert} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changed}"
        where = " AND ".join(f"{name} = %s" for name in keys)
        self._update = f"UPDATE {self._table} SET {', '.join(f'{name} = %s' for name in others)} WHERE {where}"

    def insert(self, cursor: CursorWrapper, records: Iterable[object]) -> None:
        self._write(cursor, self._insert, records)

    def upsert(self, cursor: CursorWrapper, records: Iterable[object]) -> None:
        self._write(cursor, self._upsert, records)

    def update(self, cursor: CursorWrapper, records: Iterable[object]) -> None:
        self._write(cursor, self._update, records)

    def _write(self, cursor: CursorWrapper, sql: str, records: Iterable[object]) -> None:
        if rows := [list(self._read(record)) for record in records]:
            for row in rows:
                for index, adapt in self._adapters:
                    if row[index] is not None:
                        row[index] = adapt(row[index])
            cursor.executemany(sql, rows)
