"""Opens a project's state. Nothing may import the models before `open_state` has run."""

import atexit
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import django
from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connection, connections
lazy from django.db.migrations.executor import MigrationExecutor
lazy from psycopg import ProgrammingError
lazy from psycopg.conninfo import conninfo_to_dict

from tidemill import cluster
from tidemill.core.errors import BadInput
from tidemill.home import Home, flush
from tidemill.store import settings as base
from tidemill.store.vault import load_keys

BUSY_SECONDS = 30
# So that a server which has vanished is noticed in seconds, not hours. The URL may say otherwise.
PATIENCE = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
OUTAGE = "The state database does not answer. Try again in a moment."
MIGRATION_LOCK = 0x746964656D696772


def open_state(home: Home, *, moving: bool = False, **more_settings: Any) -> None:
    """With `moving`, SQLite's state is opened beside PostgreSQL's, as the database `old`."""
    url = cluster.database_url()
    if not moving:
        _refuse_two_states(home, url)
    home.create()
    databases = {"default": _postgres(url) if url else _sqlite(home)} | ({"old": _sqlite(home)} if moving else {})
    own = {name: value for name, value in vars(base).items() if name.isupper()}
    key, *earlier = load_keys(home)
    project = {
        "DATABASES": databases,
        "SECRET_KEY": key,
        "SECRET_KEY_FALLBACKS": earlier,
        "TIDEMILL_HOME": home,
    }
    settings.configure(**own | project | more_settings)
    django.setup()
    atexit.register(connections.close_all)  # the last to close folds SQLite's log into the file
    migrate(home)


def _refuse_two_states(home: Home, url: str | None) -> None:
    """Each would fire every slot."""
    if url and home.database.exists():
        raise BadInput(
            f"{cluster.DATABASE} is set, but this project has its state in {home.database}. "
            "Run `tidemill move-state` to carry that over, or unset the variable."
        )
    if not url and cluster.broker_url():
        raise BadInput(
            f"{cluster.BROKER} is set, but remote workers can reach neither a state in SQLite nor the embedded "
            f"warehouse. Set {cluster.DATABASE} too, and make the connection named warehouse a PostgreSQL one."
        )
    if not url and home.moved.exists():
        raise BadInput(f"This project's state has moved to PostgreSQL. Set {cluster.DATABASE}.")


def _sqlite(home: Home) -> dict[str, Any]:
    options = {"transaction_mode": "IMMEDIATE", "timeout": BUSY_SECONDS, "init_command": "PRAGMA synchronous=FULL"}
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": home.database, "CONN_MAX_AGE": None, "OPTIONS": options}


def _postgres(url: str) -> dict[str, Any]:
    try:
        options = PATIENCE | {"application_name": "tidemill"} | conninfo_to_dict(url)
    except ProgrammingError:  # its message may hold the password
        raise BadInput(cluster.UNREADABLE.format(cluster.DATABASE)) from None
    if not (name := options.pop("dbname", None)):
        raise BadInput(f"{cluster.DATABASE} names no database. End it with one, as in /tidemill.")
    kept = {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    return {"ENGINE": "tidemill.store.postgres", "NAME": name, "OPTIONS": options, **kept}


def is_shared() -> bool:
    """Whether the state is in PostgreSQL, where other hosts may use it too."""
    return connection.vendor == "postgresql"


def is_state(url: str) -> bool:
    """Whether a PostgreSQL URL plainly names the state's database and user."""

    def target(parts: SplitResult) -> object:
        host = parts.netloc.rpartition("@")[2].removesuffix(":5432")
        return host.replace("localhost", "127.0.0.1"), parts.username, parts.path

    return (own := cluster.database_url()) is not None and target(urlsplit(own)) == target(urlsplit(url))


def is_outage(error: BaseException) -> bool:
    """Whether PostgreSQL has gone away, or has ended our session, so that trying again will do."""
    ended = isinstance(error, InternalError) and "idle-in-transaction" in str(error)
    return is_shared() and (ended or isinstance(error, OperationalError | InterfaceError))


def current_home() -> Home:
    home: Home = getattr(settings, "TIDEMILL_HOME")  # noqa: B009
    return home


def migrate(home: Home) -> None:
    known = {path.stem for path in Path(__file__).with_name("migrations").glob("0*.py")}
    # Loading Django's migration machinery would double the time of a quick command.
    if applied_migrations() == known:
        return
    with _migrating(home):
        if applied_migrations() - known:
            raise BadInput("A newer Tidemill wrote this project's state. Upgrade Tidemill to open it.")
        if not is_shared():
            if (applied := applied_migrations()) and applied != known:
                _keep_copy(home.state / f"state-{max(applied)}.db")
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA journal_mode=WAL")
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())


@contextmanager
def _migrating(home: Home) -> Iterator[None]:
    if is_shared():
        with connection.cursor() as cursor:
            cursor.execute(f"SET lock_timeout = 0; SELECT pg_advisory_lock({MIGRATION_LOCK})")
        try:
            yield
        finally:
            connection.close()
    else:
        with (home.state / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _keep_copy(copy: Path) -> None:
    """Which the release that wrote the state can still open."""
    (draft := copy.with_suffix(".draft")).unlink(missing_ok=True)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(draft)])
    flush(draft)
    draft.replace(copy)


def applied_migrations(database: str = "default") -> set[str]:
    if "django_migrations" not in connections[database].introspection.table_names():
        return set()
    with connections[database].cursor() as cursor:
        cursor.execute("SELECT name FROM django_migrations WHERE app = 'store'")
        return {name for (name,) in cursor.fetchall()}
