"""Connections to databases."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import Field, field_validator

from tidemill.core.errors import BadInput
from tidemill.spec.connections.base import SECRET_PARAMETERS, Connection
from tidemill.spec.sync_tables import DatabaseTable, SyncTable

REMOTE_OPTIONS = {"application_name", "channel_binding", "connect_timeout", "options", "password", "sslmode", "user"}
Tls = Literal["preferred", "required", "verify"]
MYSQL_TLS: dict[str, Tls] = {
    **dict.fromkeys(("preferred", "prefer", "disabled", "disable", "false", "0"), "preferred"),
    **dict.fromkeys(("required", "require", "true", "1"), "required"),
    **dict.fromkeys(("verify", "verify_ca", "verify-ca", "verify_identity", "verify-full"), "verify"),
}
SPARK_OPTION = re.compile(r";([\w.-]+)=([^;\s]*)", re.ASCII)
SPARK_URL = re.compile(
    rf"sc://(?P<host>[\w.-]+|\[[\da-fA-F:.]+\])(:(?P<port>\d{{1,5}}))?(/({SPARK_OPTION.pattern})*;?)?", re.ASCII
)


class Server(Connection):
    sync_table: ClassVar[type[SyncTable]] = DatabaseTable
    # The first is the one that its driver expects.
    schemes: ClassVar[tuple[str, ...]]

    url: str

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        scheme, _, rest = url.strip().partition("://")
        example = f"{cls.schemes[0]}://user:password@host/database"
        # SQLAlchemy's spelling, as in postgresql+psycopg2://, names the same server.
        if scheme.partition("+")[0].lower() not in cls.schemes or not rest:
            raise BadInput(f"Expected a URL such as {example}.")
        try:
            parts = urlsplit(url.strip())
            # The driver would take part of the password for the host, and quote it in its error.
            broken = parts.netloc.count("@") > 1 or "@" in parts.path + parts.fragment
            broken = broken or ("," not in parts.netloc and parts.port == 0)
        except ValueError:
            broken = True
        if broken:
            raise BadInput(f"Expected a URL such as {example}. In a password, write @ / ? # as %40 %2F %3F %23.")
        return f"{cls.schemes[0]}://{rest}"


class Postgres(Server):
    connectors = {
        "source": "tidemill.connectors.postgres.source:PostgresSource",
        "warehouse": "tidemill.connectors.postgres.warehouse:connect",
    }
    schemes = ("postgresql", "postgres")

    kind: Literal["postgres"] = "postgres"

    @property
    def reaches_host(self) -> bool:
        """A local socket signs in as the operator's account, and some options name local files."""
        parts = urlsplit(self.url)
        options = {name for name, _ in parse_qsl(parts.query)}
        hosts = unquote(parts.netloc.rpartition("@")[2]).split(",")
        return any(host[:1] in "/:@" for host in hosts) or not options <= REMOTE_OPTIONS


class MySql(Server):
    connectors = {"source": "tidemill.connectors.mysql:MySqlSource"}
    schemes = ("mysql", "mariadb")

    kind: Literal["mysql"] = "mysql"

    @field_validator("url")
    @classmethod
    def _asks_for_known_tls(cls, url: str) -> str:
        _tls_of(url)
        return url

    @property
    def tls(self) -> Tls:
        return _tls_of(self.url)

    @property
    def reaches_host(self) -> bool:
        return "ssl_ca" in dict(parse_qsl(urlsplit(self.url).query))


def _tls_of(url: str) -> Tls:
    """Each MySQL client spells it differently, and none of the spellings may be passed over."""
    asked = set[Tls]()
    for name, value in parse_qsl(urlsplit(url).query):
        if name == "ssl_ca":
            asked.add("verify")
        elif re.fullmatch(r"(use)?(ssl|tls)([-_]?mode)?", name, re.I) and value.lower() in MYSQL_TLS:
            asked.add(MYSQL_TLS[value.lower()])
        elif re.search("ssl|tls|cert", name, re.I):
            raise BadInput(f"Tidemill cannot honour '{name}'. Write ?ssl=required, ?ssl=verify or ?ssl_ca=FILE.")
    return "verify" if "verify" in asked else "required" if "required" in asked else "preferred"


class Spark(Connection):
    """A Spark Connect server."""

    connectors = {"warehouse": "tidemill.connectors.spark:connect"}

    kind: Literal["spark"] = "spark"
    url: str

    @field_validator("url")
    @classmethod
    def _is_a_connection_string(cls, url: str) -> str:
        found = SPARK_URL.fullmatch(url := url.strip())
        if not found or not 0 < int(found["port"] or 1) < 65536:
            raise BadInput("Expected a connection string such as sc://host:15002 or sc://host:443/;token=TOKEN.")
        return url

    @property
    def server(self) -> tuple[str, int]:
        found = SPARK_URL.fullmatch(self.url)
        assert found
        return found["host"].strip("[]"), int(found["port"] or 15002)

    @property
    def options(self) -> dict[str, str]:
        return {name.lower(): unquote(value) for name, value in SPARK_OPTION.findall(self.url)}

    def secrets(self) -> Iterator[str]:
        for name, value in SPARK_OPTION.findall(self.url):
            if any(word in name.lower() for word in (*SECRET_PARAMETERS, "auth")):
                yield from (value, unquote(value))


class Sqlite(Connection):
    connectors = {"source": "tidemill.connectors.sqlite:SqliteSource"}
    sync_table: ClassVar[type[SyncTable]] = DatabaseTable

    kind: Literal["sqlite"] = "sqlite"
    path: str = Field(min_length=1)

    @property
    def reaches_host(self) -> bool:
        return True
