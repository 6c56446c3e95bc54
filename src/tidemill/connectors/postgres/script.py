"""PostgreSQL's statements as text: splitting them, filling parameters, and what a reader may not call."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from tidemill.connectors.splitting import Splitter
from tidemill.core.errors import BadInput, Forbidden
from tidemill.warehouse.protocol import READS_ONLY, literal

TOKEN = re.compile(
    r"""--[^\n\r]*|/\*|[eE]'(?:[^'\\]|\\.|'')*+'|'[^']*+'|"[^"]*+"|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)
    |\$\w+|[\w\x80-\U0010ffff][\w$\x80-\U0010ffff]*|\S""",
    re.VERBOSE | re.DOTALL,
)
# A read-only transaction allows these. Some run SQL that is given as text.
REFUSED = re.compile(
    r"""pg_(read_|ls_|stat_file|file_|terminate_|cancel_|reload_|rotate_|advisory_|try_advisory_|logical_|notify|promote
    |switch_|stat_reset|create_|drop_|copy_|replication_|backup_|wal_replay_|import_|export_)\w*
    |lo_\w+|loread|lowrite|dblink\w*|set_config|(query|cursor|table|schema|database)_to_xml\w*|ts_stat|ts_rewrite|crosstab\d?|connectby""",
    re.VERBOSE,
)
# Passwords, and the text of other sessions' statements.
PRIVATE = re.compile(
    r"""pg_(authid|shadow|user_mappings?|subscription|hba_file_rules|file_settings|stat_activity|stat_statements\w*
    |stat_get_(backend_)?activity|largeobject|statistic)""",
    re.VERBOSE,
)
TYPES = {
    **{bool: "boolean", int: "numeric", float: "float8", Decimal: "numeric"},
    **{date: "date", time: "time", UUID: "uuid", datetime: "timestamp"},
}


def _typed(value: object) -> str:
    """The driver's own binding changes the session's time zone and commits, so values go in as typed literals."""
    if value is None:
        return "null"
    if isinstance(value, str):
        if "\0" in value:
            raise BadInput("PostgreSQL cannot hold the character NUL in text.")
        return literal(value)
    if isinstance(value, list | tuple):
        return f"array[{', '.join(map(_typed, value))}]" if value else "'{}'"
    if isinstance(value, bytes):
        return f"('\\x{value.hex()}'::bytea)"
    if isinstance(value, timedelta):
        return f"('{value.days} days {value.seconds}.{value.microseconds:06} seconds'::interval)"
    if type(value) is int:
        return f"({value})"
    zoned = isinstance(value, datetime) and value.tzinfo is not None
    return f"({literal(str(value))}::{'timestamptz' if zoned else TYPES[type(value)]})"


SPLITTER = Splitter(TOKEN, _typed)
tokens, words, statements = SPLITTER.tokens, SPLITTER.words, SPLITTER.statements


def only_read(found: list[str]) -> str:
    """The single SELECT among a user's statements."""
    said = words(found[0]) if len(found) == 1 else [""]
    if said[0] not in ("select", "with", "values", "table", "(", "show", "explain"):
        raise Forbidden(READS_ONLY)
    for at, word in enumerate(said):
        if said[at : at + 2] == ["u", "&"]:
            raise Forbidden("Write this plainly, without U&.")
        # `('x').f` is a call too.
        called = said[at + 1 : at + 2] == ["("] or said[at - 2 : at] == [")", "."]
        if REFUSED.fullmatch(name := word.strip('"')) and (called or name.startswith(("pg_read", "pg_ls"))):
            raise Forbidden(f"{name}() is not allowed here.")
        if PRIVATE.fullmatch(name):
            raise Forbidden(f"{name} cannot be read here, since it can hold secrets.")
    return found[0]


def needs_no_transaction(found: list[str]) -> bool:
    starts = [words(statement)[:4] for statement in found]
    # A procedure may commit as it goes.
    alone = len(starts) == 1 and starts[0][0] in ("call", "do")
    return alone or any(start[0] == "vacuum" or "concurrently" in start for start in starts)
