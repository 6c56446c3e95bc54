"""How a source and a warehouse reach the server, and what they make of its failures."""

from contextlib import ExitStack
from functools import lru_cache
from typing import cast

import adbc_driver_postgresql
from adbc_driver_manager import AdbcConnection, AdbcDatabase
from adbc_driver_manager.dbapi import Connection

from tidemill.core.errors import TidemillError, Unreachable

# The user's own options come later in the URL, and so prevail.
PATIENCE = "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&application_name=tidemill"
# A server refuses the check where its system cannot make it, as on Windows.
POSSIBLE = """current_setting(name, true) is not null
    and (name != 'client_connection_check_interval' or version() like '%linux%')"""
LOST = (
    *("Connection refused", "timeout expired", "timed out", "could not translate host", "No route", "unreachable"),
    *("server closed the connection", "terminating connection", "no connection to the server", "SSL SYSCALL"),
    *("the database system is", "too many clients", "could not receive data", "could not send data"),
    "conflict with recovery",
)


def connect(url: str) -> Connection:
    """In autocommit mode."""
    # It closes the database that it is given, so it gets a stand-in for the shared one.
    return Connection(cast(AdbcDatabase, ExitStack()), AdbcConnection(_database(url)), autocommit=True)


@lru_cache(maxsize=32)
def _database(url: str) -> AdbcDatabase:
    """It holds no connection, only the server's types, which take longer to list than a small step takes."""
    address, _, options = url.partition("?")
    return cast(AdbcDatabase, adbc_driver_postgresql.connect(f"{address}?{PATIENCE}&{options}".rstrip("&")))


def is_lost(message: str) -> bool:
    return any(sign in message for sign in LOST)


def explain(name: str, message: str) -> TidemillError:
    # The lines after the first quote the statement, which Tidemill wrote.
    cause = message.partition("\n")[0].rpartition("[libpq]")[2].rpartition("ERROR:")[2].rpartition("FATAL:")[2]
    cause = cause.strip(" .").removeprefix("Failed to connect: ")
    if is_lost(message):
        return Unreachable(f"'{name}' did not answer: {cause}. Check that the server is up, and the host and port.")
    fix = "the user, password and database in its url" if "Failed to connect" in message else "the table or query"
    return TidemillError(f"'{name}' refused: {cause}. Check {fix}, and what the user is granted.")
