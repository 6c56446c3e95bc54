"""How many rows a statement wrote, which Spark does not say of most tables."""

from tidemill.connectors.spark.link import Link
from tidemill.connectors.spark.script import tokens
from tidemill.warehouse.protocol import SqlError


def counted(link: Link, statement: str) -> int | None:
    """Runs it. The rows that INSERT INTO adds, and those of a table made AS a query, are counted in the table."""
    said = [token[0] for token in tokens(statement)]
    words = [word.lower() for word in said]
    table, before = None, None
    if words[:2] == ["insert", "into"] and "replace" not in words[:12]:
        table = _name(said[3 if words[2:3] == ["table"] else 2 :])
        before = _size(link, table)
    elif words[:2] == ["create", "table"] and words[2:3] != ["if"] and "select" in words:
        table, before = _name(said[2:]), 0
    link.run(statement)
    return None if not table or before is None or (after := _size(link, table)) is None else after - before


def _name(said: list[str]) -> str:
    end = 1
    while said[end : end + 1] == ["."]:
        end += 2
    return "".join(said[:end])


def _size(link: Link, table: str) -> int | None:
    try:
        return int(link.rows(f"select count(*) from {table}")[0][0])
    except SqlError as error:
        if error.cancelled:
            raise
        return None  # the statement itself says what is wrong
