"""What clients ask about their session, and the statements with which they set it up."""

from collections.abc import Callable

import pyarrow as pa

from tidemill.pgwire.answers import Answer
from tidemill.pgwire.messages import Refused

VERSION = "14.0"
# Sent when a client signs in.
REPORTED = {
    "server_version": VERSION,
    "server_encoding": "UTF8",
    "client_encoding": "UTF8",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "integer_datetimes": "on",
    "standard_conforming_strings": "on",
    "is_superuser": "off",
}
OTHERS = {
    "server_version_num": "140000",
    "transaction_isolation": "read committed",
    "default_transaction_isolation": "read committed",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "search_path": "main",
    "lc_collate": "C",
    "bytea_output": "hex",
}
# They change no result, so a client may have them as it likes.
FREE = {"application_name": "", "extra_float_digits": "1", "client_min_messages": "notice"}
SPELLED_OUT = {"time zone": "timezone", "transaction isolation level": "transaction_isolation"}
ENDINGS = {"commit": "COMMIT", "end": "COMMIT", "rollback": "ROLLBACK", "abort": "ROLLBACK"}
# Nothing is written inside a transaction, and nobody is notified, so these have nothing to do.
IDLE = ("savepoint", "release", "reset", "unlisten")


class Settings:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.values = {name.lower(): value for name, value in (REPORTED | OTHERS | FREE).items()}
        self.in_transaction = False
        self.read_only = False
        self._warn = warn

    def answer(self, said: list[str]) -> Answer | None:
        """None for a statement that is not about the session."""
        verb, rest = said[0], " ".join(said[1:])
        if verb in ("begin", "start"):
            self.in_transaction = True
            if "serializable" in said or "repeatable" in said:
                self._warn("Each statement sees the newest data: the isolation level is read committed.")
            return Answer("BEGIN")
        if verb in ENDINGS:
            self.in_transaction &= "to" in said or said[-2:] == ["and", "chain"]
            return Answer(ENDINGS[verb])
        if verb == "set":
            self._set(said[2:] if said[1:2] in (["session"], ["local"]) else said[1:])
            return Answer("SET")
        return Answer(verb.upper()) if verb in IDLE else self.shown(rest) if verb == "show" else None

    def shown(self, name: str) -> Answer | None:
        name = SPELLED_OUT.get(name, name).strip('"')
        if name in ("transaction_read_only", "default_transaction_read_only"):
            return Answer("SHOW", pa.table({name: ["on" if self.read_only else "off"]}).to_reader())
        return Answer("SHOW", pa.table({name: [self.values[name]]}).to_reader()) if name in self.values else None

    def _set(self, said: list[str]) -> None:
        if len(said) < 2:
            raise Refused("42601", "Write it as: SET name TO value.")
        name = "timezone" if said[:2] == ["time", "zone"] else said[0].strip('"')
        value = " ".join(said[2:] or said[1:]).strip("'")
        if name == "characteristics":
            self.read_only = "only" in said or (self.read_only and "write" not in said)
        elif name == "default_transaction_read_only":
            self.read_only = value in ("on", "true", "1", "yes")
        elif name in FREE:
            self.values[name] = value
        elif name != "transaction" and not self.values.get(name, "").lower().startswith(value):
            stays = f" It stays {self.values[name]}." if name in self.values else ""
            self._warn(f"{name} cannot be set here.{stays}")
