"""The address guard for libpq, which opens its own sockets and takes what a URL leaves out from the machine."""

from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from tidemill.connectors.addresses import resolve
from tidemill.core.errors import BadInput
from tidemill.spec.connections.databases import REMOTE_OPTIONS

# No password file, client certificate or Kerberos ticket of the operator's.
NOTHING_LENT = {
    "passfile": "/dev/null/none",
    "sslcertmode": "disable",
    "gssencmode": "disable",
    "require_auth": "!gss,!sspi",
}


def confined_url(name: str, url: str) -> str:
    """Written anew, with every part spelled out, so that libpq cannot read it in another way than we did."""
    parts = urlsplit(url)
    given = {"user": unquote(parts.username or ""), "password": unquote(parts.password or ""), "options": ""}
    given |= {key: value for key, value in parse_qsl(parts.query.replace("+", "%2B")) if key in REMOTE_OPTIONS}
    if not given["user"]:
        raise BadInput(f"'{name}' names no user. Write its url as postgresql://user:password@host/database.")
    servers = [urlsplit(f"//{server}") for server in parts.netloc.rpartition("@")[2].split(",")]
    hosts = [(server.hostname or "localhost", str(server.port or 5432)) for server in servers]
    places = [(host, address, port) for host, port in hosts for address in resolve(name, host)]
    where = dict(zip(("host", "hostaddr", "port"), map(",".join, zip(*places, strict=True)), strict=True))
    database = {"dbname": unquote(parts.path[1:]) or given["user"]}
    return f"postgresql://?{urlencode(given | database | where | NOTHING_LENT, quote_via=quote)}"
