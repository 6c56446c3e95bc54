"""Opens a project's state. Nothing may import the models before `open_state` has run."""

import fcntl
import os
from pathlib import Path
from typing import Any

import django
from django.conf import settings
from django.db import connection

from tidemill.core.errors import BadInput
from tidemill.home import Home, flush
from tidemill.store import settings as base
from tidemill.store.vault import load_keys

BUSY_SECONDS = 30
FOR_A_CLUSTER = ("TIDEMILL_DATABASE_URL", "TIDEMILL_BROKER_URL", "TIDEMILL_STORAGE_URL")


def open_state(home: Home, **more_settings: Any) -> None:
    if unserved := next((name for name in FOR_A_CLUSTER if os.environ.get(name)), None):
        raise BadInput(f"{unserved} is set, but this version of Tidemill runs on one machine only. Unset it.")
    home.create()
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home.database,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": BUSY_SECONDS,
            "init_command": "PRAGMA synchronous=FULL",
        },
    }
    own = {name: value for name, value in vars(base).items() if name.isupper()}
    key, *earlier = load_keys(home)
    project = {
        "DATABASES": {"default": database},
        "SECRET_KEY": key,
        "SECRET_KEY_FALLBACKS": earlier,
        "TIDEMILL_HOME": home,
    }
    settings.configure(**own | project | more_settings)
    django.setup()
    migrate(home)


def current_home() -> Home:
    home: Home = getattr(settings, "TIDEMILL_HOME")  # noqa: B009
    return home


def migrate(home: Home) -> None:
    known = {path.stem for path in Path(__file__).with_name("migrations").glob("0*.py")}
    # Loading Django's migration machinery would double the time of a quick command.
    if _applied() == known:
        return
    with (home.state / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _applied() - known:
            raise BadInput(f"A newer Tidemill wrote the state in {home.state}. Upgrade Tidemill to open it.")
        from django.db.migrations.executor import MigrationExecutor

        if (applied := _applied()) and applied != known:
            _keep_copy(home.state / f"state-{max(applied)}.db")
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode=WAL")
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())


def _keep_copy(copy: Path) -> None:
    """Which the release that wrote the state can still open."""
    (draft := copy.with_suffix(".draft")).unlink(missing_ok=True)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(draft)])
    flush(draft)
    draft.replace(copy)


def _applied() -> set[str]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT name FROM django_migrations WHERE app = 'store'")
        return {name for (name,) in cursor.fetchall()}
