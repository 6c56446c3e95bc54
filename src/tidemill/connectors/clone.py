"""What a clone for development may write to: this machine's servers, its own folder, and what it is told is its own.

Its variables usually lead to the real systems, since it needs their data.
"""

import os
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tidemill.connectors.addresses import is_loopback
from tidemill.home import Home, in_development
from tidemill.spec.connections.base import Connection
from tidemill.spec.connections.files import Files

OWN = "TIDEMILL_DEV_OWN"


def is_foreign(name: str, connection: Connection, home: Home) -> bool:
    if not in_development() or name in os.environ.get(OWN, "").replace(",", " ").split():
        return False
    if isinstance(connection, Files):  # any folder outside the project may be one that people read
        path = connection.path and (home.project / Path(connection.path).expanduser()).resolve()
        return not (path and path.is_relative_to(home.project))
    return not all(host.startswith("/") or is_loopback(host) for host in _hosts(getattr(connection, "url", "")))


def _hosts(url: str) -> list[str]:
    """PostgreSQL takes several, in several places."""
    parts = urlsplit(url)
    named = [unquote(urlsplit(f"//{each}").hostname or "") for each in parts.netloc.rpartition("@")[2].split(",")]
    options = parse_qs(parts.query)
    return list(filter(None, [*named, *options.get("host", ()), *options.get("hostaddr", ())]))
