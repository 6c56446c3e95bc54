"""Single rows by plain SQL, for the path that starts a run: the ORM is slower to write a query than to run it."""

import json
from collections.abc import Callable
from datetime import UTC
from functools import cache
from typing import Any, TypeVar

from django.db import connection, models

from tidemill.store.rows import Writer

M = TypeVar("M", bound=models.Model)
READERS: dict[type, Callable[[Any], Any]] = {
    models.BooleanField: bool,
    models.DateTimeField: lambda time: time.replace(tzinfo=UTC),
    models.JSONField: lambda text: json.loads(str(text)),
}


def first(model: type[M], where: str, *parameters: Any) -> M | None:
    select, names, readers = _reading(model)
    with connection.cursor() as cursor:
        cursor.execute(f"{select} WHERE {where} LIMIT 1", parameters)
        if (row := cursor.fetchone()) is None:
            return None
    values = [value if read is None or value is None else read(value) for read, value in zip(readers, row, strict=True)]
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
