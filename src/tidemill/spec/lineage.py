"""Which tables SQL reads and writes.

A table of the warehouse is named `schema.table` in lower case; one elsewhere, `connection:schema.table`.
"""

from tidemill.spec.connections.base import Connection


def script_tables(sql: str, name: str, connection: Connection) -> tuple[set[str], set[str]]:
    """The tables that statements on the named connection read, and those that they write."""
    return set(), set()
