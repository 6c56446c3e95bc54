"""Plain SQL, for where the ORM would be slower to write a query or to read its rows than the database is to run it."""

import json
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import connection, models

from tidemill.store.rows import Writer


def aware(time: datetime) -> datetime:
    """SQLite keeps no zone."""
    return time.replace(tzinfo=UTC)


READERS: dict[type, Callable[[Any], Any]] = {
    models.BooleanField: bool,
    models.DateTimeField: aware,
    models.JSONField: lambda text: json.loads(str(text)),
}


def fetch(sql: str, parameters: Any = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def listed(ids: Iterable[int]) -> str:
    """For after IN. Thousands of parameters would be slow."""
    return f"({', '.join([f'{each:d}' for each in ids]) or 'NULL'})"


def instant(time: datetime) -> Any:
    """As a parameter."""
    return connection.ops.adapt_datetimefield_value(time)


def first[M: models.Model](model: type[M], where: str, *parameters: Any) -> M | None:
    select, names, readers = _reading(model)
    if not (rows := fetch(f"{select} WHERE {where} LIMIT 1", parameters)):
        return None
    values = [
        read(value) if read and value is not None else value for read, value in zip(readers, rows[0], strict=True)
    ]
    return model.from_db(connection.alias, names, values)


def insert(row: models.Model) -> None:
    """An id that the database chooses is not read back."""
    with connection.cursor() as cursor:
        _writer(type(row)).insert(cursor, [row])
    row._state.adding, row._state.db = False, connection.alias


@cache
def _reading(model: type[models.Model]) -> tuple[str, list[str], list[Callable[[Any], Any] | None]]:
    fields = model._meta.concrete_fields
    columns = ", ".join(f'"{field.column}"' for field in fields)
    names, readers = [field.attname for field in fields], [READERS.get(type(field)) for field in fields]
    return f"SELECT {columns} FROM {model._meta.db_table}", names, readers


@cache
def _writer(model: type[models.Model]) -> Writer:
    return Writer(model, [], [field.attname for field in model._meta.concrete_fields if not field.auto_created])
