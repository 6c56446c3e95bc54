"""The settings that spread a project over several machines."""

import os
from importlib.util import find_spec

from tidemill.core.errors import BadInput

DATABASE, BROKER = "TIDEMILL_DATABASE_URL", "TIDEMILL_BROKER_URL"
UNREADABLE = "{} cannot be read. Percent-encode any @, /, ?, # or % in its user and password."


def database_url() -> str | None:
    return _url(DATABASE, ("postgresql", "postgres"), "postgresql://user:password@host/database", "psycopg")


def broker_url() -> str | None:
    return _url(BROKER, ("redis", "rediss"), "redis://host:6379/0", "celery")


def _url(variable: str, schemes: tuple[str, ...], example: str, library: str) -> str | None:
    if not (url := os.environ.get(variable, "").strip()):
        return None
    if url.partition("://")[0] not in schemes:
        raise BadInput(f"{variable} is not an address that Tidemill can use. Write it as {example}.")
    # The driver would take part of the password for the host or the port, and quote it in its error.
    if set(url.partition("://")[2].rpartition("@")[0]) & set("@/?#"):
        raise BadInput(UNREADABLE.format(variable))
    if not find_spec(library):
        raise BadInput(f"{variable} is set, but {library} is not installed. Install Tidemill with its [cluster] extra.")
    return url
