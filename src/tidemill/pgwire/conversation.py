"""One signed-in client: the simple and the extended protocol."""

import re
import struct
from dataclasses import dataclass

from tidemill.actions.sql import MAX_LENGTH, Cancelled
from tidemill.core.errors import Forbidden, TidemillError
from tidemill.pgwire import messages, text
from tidemill.pgwire.answers import Answer, describe, each_binary
from tidemill.pgwire.greeting import Credentials
from tidemill.pgwire.messages import MAX_MESSAGE, Channel, Fatal, Refused, report, string
from tidemill.pgwire.parameters import as_literal
from tidemill.pgwire.settings import REPORTED
from tidemill.pgwire.statements import Statements
from tidemill.pgwire.types import TYPES, Column
from tidemill.warehouse.protocol import CANCELLED, TOO_SLOW

# A client that rests this long lets go of the warehouse.
REST_SECONDS = 10.0
MAX_PREPARED, MAX_PORTALS, MAX_KEPT = 2000, 16, 16_000_000
CODES = {
    f"{CANCELLED}|{TOO_SLOW}": "57014",
    "syntax error|Parser Error": "42601",
    r"(Table with name|relation|[Ss]chema) .* does not exist|is waiting for": "42P01",
    r"[Cc]olumn .* (not found|does not exist)|not have a column": "42703",
    "Binder Error|Catalog Error": "42000",
    "Constraint Error|violates": "23000",
    "Conversion Error|Out of Range|invalid input": "22000",
    "Out of Memory": "53200",
}
DECLARE = re.compile(
    r'\s*declare\s+("[^"]+"|\w+)\s+(?:no\s+|scroll\s+)*cursor\s+(with\s+hold\s+)?(?:without\s+hold\s+)?for\b(.+)',
    re.I | re.S,
)
FETCH = re.compile(r'\s*fetch\s+(?:(?:forward|next)\s+)?(?:(all|\d{1,9})\s+)?(?:(?:from|in)\s+)?("[^"]+"|\w+)\s*', re.I)


@dataclass
class Prepared:
    sql: str
    types: list[int]
    # What the client was told that it gives.
    columns: list[Column] | None = None


@dataclass
class Portal:
    sql: str
    formats: list[int]
    promised: list[Column] | None = None
    answer: Answer | None = None
    # It outlasts its transaction.
    held: bool = False


class Conversation:
    def __init__(self, channel: Channel, credentials: Credentials) -> None:
        self.channel = channel
        self.busy = self.cancelled = False
        self._statements = Statements(credentials, self._notify)
        self._settings, self._session = self._statements.settings, self._statements.session
        self._prepared: dict[str, Prepared] = {}
        self._portals: dict[str, Portal] = {}

    def serve(self, key: bytes) -> None:
        self.channel.send(b"R", bytes(4))
        for name in REPORTED:
            self.channel.send(b"S", string(name), string(self._settings.values[name.lower()]))
        self.channel.send(b"K", key)
        self._ready()
        failed = False
        while (kind := self._next_kind()) != b"X":
            data = self.channel.body(MAX_MESSAGE)
            if kind == b"H":
                self.channel.flush()
            elif kind != b"S" and not failed:  # after an error, all is passed over until the next Sync
                failed = not self._serve(kind, data) and kind != b"Q"
            if kind in (b"S", b"Q") and not (failed and kind == b"Q"):
                failed = False
                self._ready()

    def cancel(self) -> None:
        """From another thread, as is `abandon`."""
        if self.busy:
            self.cancelled = True
            self._session.cancel()

    def abandon(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _next_kind(self) -> bytes:
        if kind := self.channel.kind(REST_SECONDS):
            return kind
        if not any(portal.answer for portal in self._portals.values()):
            self._session.close()
        return self.channel.kind(None) or b"X"

    def _ready(self) -> None:
        if not self._settings.in_transaction:
            self._portals = {name: portal for name, portal in self._portals.items() if portal.held}
        self.channel.send(b"Z", b"T" if self._settings.in_transaction else b"I")
        self.channel.flush()

    def _notify(self, severity: str, message: str) -> None:
        self.channel.send(b"N", report(severity, "00000" if severity == "NOTICE" else "01000", message))

    def _serve(self, kind: bytes, data: bytes) -> bool:
        self.cancelled, self.busy = False, True
        try:
            request = messages.parse(kind, data)
            if kind in b"QDE":
                self._statements.admit()
            getattr(self, f"_on_{type(request).__name__.lower()}")(*request)
        except Fatal:
            raise
        except TidemillError as error:
            self.channel.send(b"E", report("ERROR", _code(error), str(error)))
            self.channel.flush()
            return False
        finally:
            self.busy = False
        return True

    def _on_query(self, sql: str) -> None:
        statements = text.split(_bounded(sql))
        if not statements:
            self.channel.send(b"I")
        elif self._statements.is_script(statements):
            self.channel.send(b"C", string(self._statements.execute(sql).tag))
        else:
            for statement in statements:
                portal = Portal(statement, [])
                if (columns := self._start(portal).columns) is not None:
                    describe(self.channel, columns, [])
                self._send(portal, None)

    def _on_parse(self, name: str, sql: str, types: list[int]) -> None:
        statement, *more = text.split(_bounded(sql)) or [""]
        if more:
            raise Refused("42601", "Prepare one statement at a time.")
        prepared = Prepared(statement, text.parameter_types(statement, types, self._session.dialect))
        _keep(self._prepared, name, prepared, MAX_PREPARED, "prepared statements")
        if sum(len(each.sql) + len(each.types) for each in self._prepared.values()) > MAX_KEPT:
            del self._prepared[name]
            raise Refused("54000", "The prepared statements are too long together. Close some.")
        self.channel.send(b"1")

    def _on_bind(self, name: str, of: str, formats: list[int], values: list[bytes | None], results: list[int]) -> None:
        prepared = _find(self._prepared, of, "prepared statement")
        if len(values) != len(prepared.types):
            raise Refused("08P01", f"The statement has {len(prepared.types)} parameters, but {len(values)} were sent.")
        dialect, given = (
            self._session.dialect,
            zip(values, prepared.types, each_binary(formats, len(values)), strict=True),
        )
        sql = text.filled(prepared.sql, [as_literal(*each, dialect) for each in given], MAX_LENGTH)
        _keep(self._portals, name, Portal(sql, results, prepared.columns), MAX_PORTALS, "cursors")
        self.channel.send(b"2")

    def _on_describe(self, what: bytes, name: str) -> None:
        if what == b"P":
            portal = _find(self._portals, name, "cursor")
            return describe(
                self.channel, self._start(portal).columns if self._reads(portal.sql) else None, portal.formats
            )
        prepared = _find(self._prepared, name, "prepared statement")
        if fetch := FETCH.fullmatch(prepared.sql):
            prepared.columns = self._start(_find(self._portals, _name(fetch[2]), "cursor")).columns
        elif self._reads(prepared.sql):
            blanks = [as_literal(None, oid, False, self._session.dialect) for oid in prepared.types]
            prepared.columns = self._statements.columns(text.filled(prepared.sql, blanks, MAX_LENGTH))
        types = [oid or TYPES["text"].oid for oid in prepared.types]
        self.channel.send(b"t", struct.pack(f"!H{len(types)}i", len(types), *types))
        return describe(self.channel, prepared.columns, [])

    def _on_execute(self, name: str, limit: int) -> None:
        portal = _find(self._portals, name, "cursor")
        if portal.sql:
            self._send(portal, limit if limit > 0 else None)
        else:
            self.channel.send(b"I")

    def _on_close(self, what: bytes, name: str) -> None:
        (self._portals if what == b"P" else self._prepared).pop(name, None)
        self.channel.send(b"3")

    def _reads(self, sql: str) -> bool:
        about_cursors = text.words(sql)[:1] in (["declare"], ["close"], ["deallocate"], ["discard"])
        return not about_cursors and self._statements.gives_rows(sql)

    def _start(self, portal: Portal) -> Answer:
        if portal.answer is None:
            answer = self._about_cursors(portal.sql) or self._statements.answer(portal.sql)
            answer.hold_to(portal.promised)
            portal.answer = answer
        return portal.answer

    def _send(self, portal: Portal, limit: int | None) -> None:
        answer = self._start(portal)
        sent = answer.send(self.channel, portal.formats, limit, self._check)
        if sent == limit:
            self.channel.send(b"s")
        else:
            self.channel.send(b"C", string(answer.tag.replace("{}", str(sent))))

    def _check(self) -> None:
        if self.cancelled:
            raise Cancelled(CANCELLED)

    def _about_cursors(self, sql: str) -> Answer | None:
        if declare := DECLARE.fullmatch(sql):
            if not self._statements.gives_rows(declare[3]):
                raise Refused("42P11", "A cursor is for a SELECT.")
            portal = Portal(declare[3], [], answer=self._statements.answer(declare[3]), held=bool(declare[2]))
            _keep(self._portals, _name(declare[1]), portal, MAX_PORTALS, "cursors")
            return Answer("DECLARE CURSOR")
        if fetch := FETCH.fullmatch(sql):
            cursor = _find(self._portals, _name(fetch[2]), "cursor").answer
            if cursor is None:
                raise Refused("34000", "Execute the cursor before fetching from it.")
            return cursor.part(None if (fetch[1] or "").lower() == "all" else int(fetch[1] or 1))
        said = [token[0] for token in text.tokens(sql)]
        if (verb := said[0].upper()) not in ("CLOSE", "DEALLOCATE", "DISCARD"):
            return None
        kept = self._portals if verb == "CLOSE" else self._prepared
        for name in list(kept) if said[-1].lower() == "all" else [_name(said[-1])]:
            kept.pop(name, None)
        return Answer(verb + " CURSOR" * (verb == "CLOSE") + " ALL" * (said[-1].lower() == "all"))


def _name(word: str) -> str:
    return word[1:-1] if word[0] == '"' else word.lower()


def _bounded(sql: str) -> str:
    if len(sql) > MAX_LENGTH:
        raise Refused("54000", f"The SQL is over {MAX_LENGTH:,} characters. Load data with a sync instead.")
    return sql


def _find[T](kept: dict[str, T], name: str, what: str) -> T:
    if name not in kept:
        raise Refused("34000" if what == "cursor" else "26000", f"There is no {what} named '{name}'.")
    return kept[name]


def _keep[T](kept: dict[str, T], name: str, value: T, most: int, what: str) -> None:
    if len(name) > 1000 or (name and name in kept):
        raise Refused("42P05", f"Choose another name than '{name[:100]}': it is taken, or too long.")
    if name and len(kept) >= most:
        raise Refused("54000", f"A connection may keep {most:,} {what}. Close some.")
    kept[name] = value


def _code(error: TidemillError) -> str:
    if isinstance(error, Refused | Forbidden | Cancelled):
        return error.code if isinstance(error, Refused) else "42501" if isinstance(error, Forbidden) else "57014"
    return next((code for sign, code in CODES.items() if re.search(sign, str(error).partition("\n")[0])), "P0001")
