"""Carries a project's state from SQLite to PostgreSQL, and its files to the shared storage."""

import sqlite3
from contextlib import closing
from itertools import batched

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, connections, models, transaction

from tidemill import cluster
from tidemill.core.errors import BadInput, Conflict, TidemillError
from tidemill.engine.lease import alone
from tidemill.home import Home
from tidemill.spec.editions import code_hash
from tidemill.steps.sharing import share_files
from tidemill.storage import VARIABLE, storage_of
from tidemill.store.database import applied_migrations, open_state
from tidemill.store.vault import KEY_VARIABLE
lazy from tidemill.store.marking import require_own
lazy from tidemill.store.models import Counter, Run, Workspace
lazy from tidemill.store.sealed import locked_connections

BATCH = 5000


def move_state(home: Home) -> int:
    """All of it or nothing. Returns the number of runs."""
    if not cluster.database_url():
        raise BadInput(f"Set {cluster.DATABASE} to the empty PostgreSQL database that is to take the state.")
    if not home.database.exists():
        raise BadInput(f"There is no state in {home.state} to move.")
    with alone(home, "move its state"):
        open_state(home, moving=True)
        if applied_migrations("old") != applied_migrations():
            raise Conflict(f"Another release wrote this state. Run `tidemill jobs` once without {cluster.DATABASE}.")
        (storage := storage_of(home)).check()
        own = Counter.objects.using("old").filter(name=Counter.STATE).values_list("value", flat=True).first()
        if storage.shared and storage.read_mark() not in (None, str(own)):
            raise Conflict(f"The storage belongs to another state. Name an empty one in {VARIABLE}.")
        code = code_hash(home.project)
        with transaction.atomic():
            if Workspace.objects.exists() or Counter.objects.exists():
                raise Conflict("That database holds a Tidemill state already. Name an empty one.")
            tables = [model for app in ("store", "sessions") for model in apps.get_app_config(app).get_models()]
            for model in tables:
                _copy(model)
            with connection.cursor() as cursor:
                for statement in connection.ops.sequence_reset_sql(no_style(), tables):
                    cursor.execute(statement)
                cursor.execute("ANALYZE")
            # The next apply notes the files' edition. Under `up --no-watch` there is none, and workers need the hash.
            Workspace.objects.filter(from_files=True).update(fingerprint="", code=code)
            if locked_connections():
                raise Conflict(f"{KEY_VARIABLE} does not open the secrets. Set it to the text in {home.key}.")
        connections["old"].close()
        with closing(sqlite3.connect(home.database)) as old:
            old.execute("PRAGMA journal_mode=DELETE")  # one whole file
        home.database.rename(home.moved)
        try:
            require_own(storage)
            share_files(home)
        except TidemillError as error:
            raise TidemillError(
                f"The state has moved, but not the files, which `tidemill up` in this folder will carry over. {error}"
            ) from None
        return Run.objects.count()


def _copy(model: type[models.Model]) -> None:
    fields = model._meta.concrete_fields
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    rows = model._default_manager.using("old").values_list(*(field.attname for field in fields)).iterator(BATCH)
    for batch in batched(rows, BATCH, strict=False):
        # The session may not stay idle in its transaction, so a long table is read between statements that are short.
        with connection.cursor() as cursor, cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as copy:
            for row in batch:
                copy.write_row(
                    [field.get_db_prep_save(value, connection) for field, value in zip(fields, row, strict=True)]
                )
