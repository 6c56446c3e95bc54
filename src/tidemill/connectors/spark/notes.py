"""Small values, each kept as a comment in a view's text.

Of all that a plain Spark can store, only a view is replaced in one step, and can be read without running a job.
"""

import base64
import hashlib
import re

import msgspec

from tidemill.connectors.spark.link import Link
from tidemill.connectors.spark.script import SPELLING, literal, quote
from tidemill.warehouse.protocol import SqlError, Table

NOTE = re.compile(r"(?m)^View Text: select /\* tidemill ([\w=-]+) \*/")


def digest(name: str) -> str:
    """Stands for any text in a table's name."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def select(note: object, rest: str = "1 as note") -> str:
    return f"select /* tidemill {base64.urlsafe_b64encode(msgspec.json.encode(note)).decode()} */ {rest}"


def write(link: Link, view: Table, sql: str, exists: bool) -> None:
    """CREATE OR REPLACE would drop the view first, and a reader could find none."""
    link.run(f"{'alter' if exists else 'create'} view {SPELLING.table(view)} as {sql}")


def remove(link: Link, view: Table) -> None:
    link.run(f"drop view if exists {SPELLING.table(view)}")


def read[T](link: Link, schema: str, pattern: str, kind: type[T]) -> dict[str, T]:
    """By the view's name. In the pattern, `*` is any text and `|` parts alternatives."""
    while True:
        try:
            found = _listing(link, "table extended", schema, pattern)
        except SqlError as error:
            if not error.about_missing_table:  # otherwise one was dropped while they were listed
                raise
        else:
            texts = {name: note[1] for name, details in found if (note := NOTE.search(details))}
            return {
                name: msgspec.json.decode(base64.urlsafe_b64decode(text), type=kind) for name, text in texts.items()
            }


def names(link: Link, schema: str, pattern: str = "*") -> list[str]:
    """Of tables and views."""
    return [name for name, _ in _listing(link, "tables", schema, pattern)]


def _listing(link: Link, what: str, schema: str, pattern: str) -> list[tuple[str, str]]:
    try:
        found = link.rows(f"show {what} in {quote(schema)} like {literal(pattern)}")
    except SqlError as error:
        if "SCHEMA_NOT_FOUND" in error.problem:
            return []
        raise
    return [(name.lower(), "".join(details)) for _, name, temporary, *details in found if not temporary]
