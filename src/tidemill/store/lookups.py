"""Single rows by plain SQL, for the path that starts a run: the ORM is slower to write a query than to run it."""

from typing import TypeVar

from django.db import models

M = TypeVar("M", bound=models.Model)


def first(model: type[M], where: str, *parameters: object) -> M | None:
    rows = model._default_manager.raw(f"SELECT * FROM {model._meta.db_table} WHERE {where} LIMIT 1", parameters)
    return next(iter(rows), None)
