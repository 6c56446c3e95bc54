"""Reads MySQL and MariaDB tables and queries. Values come as the server spells them, and Arrow parses them."""

import ssl
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.addresses import guard
from tidemill.connectors.arrow import as_json, as_uuid
from tidemill.connectors.database import Column, Comparison, DatabaseSource, Kind, Selection, batches_of
from tidemill.connectors.exact import Notes, fitted_decimals, report_notes
from tidemill.connectors.source import Batches, Cursor, Fetch
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.spec.connections.databases import MySql
from tidemill.spec.reading import MAX_DIGITS
from tidemill.spec.sync_tables import DatabaseTable

try:
    import pymysql
    from pymysql.constants import FIELD_TYPE, FLAG
except ImportError:
    raise TidemillError("MySQL and MariaDB need a driver. Run: pip install 'tidemill[mysql]'") from None

# The server may wait long for us to read, and a TIMESTAMP is spelled in the session's zone.
SESSION = "set time_zone = '+00:00', net_write_timeout = 3600"
# Too many connections, shutting down, killed, cannot connect, gone away, lost.
LOST = {1040, 1053, 1927, 2002, 2003, 2006, 2013}
DENIED = {1044, 1045, 1049, 1698}
BINARY_CHARSET = 63
# The driver does not know this type of MySQL's, and would take its bytes for text.
VECTOR = 242
# Without the driver's decoders, values stay text.
ENCODERS: Any = pymysql.converters.encoders
TYPE_NAMES = {
    FIELD_TYPE.TINY: "smallint",
    FIELD_TYPE.YEAR: "smallint",
    FIELD_TYPE.SHORT: "int",
    FIELD_TYPE.INT24: "int",
    FIELD_TYPE.LONG: "bigint",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.NEWDECIMAL: "decimal",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.BIT: "bit",
    FIELD_TYPE.JSON: "json",
    VECTOR: "vector",
}
NUMBERS = {
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "bigint unsigned": pa.decimal128(20, 0),
    "bit": pa.decimal128(20, 0),
    "float": pa.float32(),
    "double": pa.float64(),
}
TIMES = {"date": pa.date32(), "datetime": pa.timestamp("us"), "timestamp": pa.timestamp("us")}
KINDS: dict[str, Kind] = {"date": "date", "datetime": "zoneless", "timestamp": "zoned", "text": "text"}
# The server prints a FLOAT with too few digits, and a BIT as bytes.
EXPRESSIONS = {"float": "{} + 0e0", "bit": "{} + 0", "vector": "cast({} as binary)"}


class MySqlSource(DatabaseSource):
    label = "MySQL"
    version_sql = "select version()"

    def __init__(self, name: str, definition: MySql, workspace: Workspace) -> None:
        self.name = name
        self._url, self._tls = urlsplit(definition.url), definition.tls
        self._project = workspace.home.project
        self._guarded = name in workspace.guarded

    def _connect(self) -> Any:
        with guard(self.name, self._guarded):
            return self._sign_in()

    def _sign_in(self) -> Any:
        url = self._url
        return pymysql.connect(
            host=url.hostname,
            port=url.port or 3306,
            user=unquote(url.username or ""),
            password=unquote(url.password or "").encode(),
            database=unquote(url.path.lstrip("/")) or None,
            ssl=self._tls_context(),
            charset="utf8mb4",
            conv=ENCODERS,
            connect_timeout=10,
            init_command=SESSION,
        )

    def _tls_context(self) -> ssl.SSLContext | None:
        """Given one, the driver insists on TLS. Otherwise it takes TLS if that is offered."""
        if self._tls == "preferred":
            return None
        authority = dict(parse_qsl(self._url.query)).get("ssl_ca")
        context = ssl.create_default_context(cafile=authority and self._project / authority)
        if self._tls == "required":
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    @cached_property
    def _session(self) -> Any:
        session = self._connect()
        session.query("set transaction isolation level repeatable read")
        session.query("start transaction with consistent snapshot, read only")
        return session

    def tables(self) -> list[str]:
        with self._errors():
            return sorted(name for name, _ in self._rows("show full tables"))

    def close(self) -> None:
        if "_session" in vars(self) and self._session.open:
            self._session.close()

    def _describe_table(self, name: str) -> tuple[str, list[Column]] | None:
        relation = ".".join(self._quote(part.strip("`")) for part in name.split(".", 1))
        try:
            declared = {row[0]: row for row in self._rows(f"show columns from {relation}")}
        except pymysql.ProgrammingError:
            return None
        # By name, because * leaves out invisible columns.
        found = self._describe_query(f"(select {', '.join(map(self._quote, declared))} from {relation}) as q")
        return relation, [
            Column(c.name, "uuid" if declared[c.name][1] == "uuid" else c.type, c.kind, declared[c.name][3] == "PRI")
            for c in found
        ]

    def _describe_query(self, relation: str) -> list[Column]:
        self._rows(f"select * from {relation} limit 0")
        # The public description lacks the sign and the character set.
        types = {field.name: _type_name(field) for field in self._session._result.fields}
        return [Column(name, type_name, KINDS.get(type_name, "other")) for name, type_name in types.items()]

    def _read(self, selection: Selection, fetch: Fetch[DatabaseTable]) -> Batches:
        notes: dict[str, Notes] = defaultdict(Counter)
        cursor = self._session.cursor(pymysql.cursors.SSCursor)
        cursor.execute(
            selection.sql(EXPRESSIONS.get(c.type, "{}").format(self._quote(c.name)) for c in selection.columns)
        )
        try:
            for columns in batches_of(cursor):
                pairs = zip(selection.columns, columns, strict=True)
                yield pa.record_batch({c.name: _convert(c.type, values, notes[c.name]) for c, values in pairs})
        finally:
            # Otherwise the driver would read all that is left of an abandoned result.
            if result := self._session._result:
                result.unbuffered_active = False
        report_notes(notes, fetch.name, fetch.report)

    def _compare(self, column: Column, comparison: Comparison, value: Cursor) -> str:
        if column.kind == "text":
            # The saved cursor is the greatest by bytes, not by the database's alphabet.
            text = f"cast(convert({self._quote(column.name)} using utf8mb4) as binary)"
            return f"{text} {comparison} {self._literal(str(value))}"
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        return super()._compare(column, comparison, value)

    def _quote(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def _literal(self, text: str) -> str:
        return str(self._session.escape(text))

    def _rows(self, sql: str) -> Sequence[Sequence[Any]]:
        with self._session.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def _cancel(self) -> None:
        if "_session" in vars(self):
            with suppress(pymysql.Error), self._connect() as other:
                other.query(f"kill query {self._session.thread_id()}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code, cause = error.args[0], str(error.args[-1]).rstrip(".")
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                fix = "Add ?ssl_ca=FILE to its url, with the certificate of the authority that signed it."
                raise TidemillError(f"The certificate of '{self.name}' is not trusted: {cause}. {fix}") from None
            if code in LOST:
                fix = "Check that the server is up, and the host and port."
                raise Unreachable(f"'{self.name}' did not answer: {cause}. {fix}") from None
            fix = "the user, password and database in its url" if code in DENIED else "the table or query"
            raise TidemillError(f"'{self.name}' refused: {cause}. Check {fix}.") from None


def _type_name(field: Any) -> str:
    name = TYPE_NAMES.get(field.type_code, "binary" if field.charsetnr == BINARY_CHARSET else "text")
    unsigned = bool(field.flags & FLAG.UNSIGNED)
    if name == "decimal":
        # Its length counts the sign and the point.
        return f"decimal({field.length - (not unsigned) - bool(field.scale)},{field.scale})"
    return "bigint unsigned" if unsigned and field.type_code == FIELD_TYPE.LONGLONG else name


def _convert(type_name: str, values: Sequence[Any], notes: Notes) -> pa.Array:
    if type_name == "binary":
        return pa.array(values, pa.binary())
    if type_name == "vector":
        return pa.array(
            [value and struct.unpack(f"<{len(value) // 4}f", value) for value in values], pa.list_(pa.float32())
        )
    text = pa.array(values, pa.string())
    if type_name in NUMBERS:
        return text.cast(NUMBERS[type_name])
    if type_name.startswith("decimal"):
        precision, scale = map(int, type_name[8:-1].split(","))
        return text.cast(pa.decimal128(precision, scale)) if precision <= MAX_DIGITS else fitted_decimals(text, notes)
    if type_name in TIMES:
        times = _real_dates(text, notes).cast(TIMES[type_name])
        return times.cast(pa.timestamp("us", "UTC")) if type_name == "timestamp" else times
    return as_json(text) if type_name == "json" else as_uuid(text) if type_name == "uuid" else text


def _real_dates(text: pa.Array, notes: Notes) -> pa.Array:
    day = pc.utf8_slice_codeunits(text, 0, 10)
    # strptime takes 31 February for a day in March, which spelling it back reveals.
    again = pc.strptime(day, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32()).cast(pa.string())
    real = pc.and_(pc.fill_null(pc.equal(day, again), False), pc.greater_equal(day, "0001"))
    if not (unreal := len(text) - text.null_count - real.true_count):
        return text
    notes["no real date, such as 0000-00-00, and loaded as NULL"] += unreal
    return pc.if_else(real, text, None)
