"""Reads users' SQL with sqlglot, which is loaded only when it is needed."""

import logging
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

lazy import duckdb
lazy import sqlglot
lazy from sqlglot import Dialect, TokenType, exp

from tidemill.spec.base import Mistake
from tidemill.spec.connections.base import Connection

DEFAULT_SCHEMAS = {"duckdb": "main", "postgres": "public", "sqlite": "main"}
# Kept the same length, so that positions hold. sqlglot takes them for PostgreSQL's dollar quotes.
PARAMETER = re.compile(r"\$(?=(slot|interval_start|interval_end)\b)", re.IGNORECASE)
MAINTENANCE = re.compile(r"(vacuum|analy[sz]e|(force )?checkpoint)\b", re.IGNORECASE)
PLAIN_WRITE = re.compile(
    r"""(?:^|;)\s*(?:(?P<replaced>(?:create(?:\s+or\s+replace)?|drop)\s+(?:table|view)(?:\s+if\s+exists)?)
    |insert\s+into|delete\s+from|merge\s+into)\s+(?!if\s)(?P<name>\w+(?:\.\w+)*)""",
    re.VERBOSE | re.MULTILINE,
)


class Mention(NamedTuple):
    """A table's name, and the span of text that names it."""

    name: str
    start: int
    end: int
    aliased: bool = False
    # It stands before a column's name.
    qualifies: bool = False


@dataclass
class Effects:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    # Those of `writes` that are made, renamed or dropped.
    replaced: set[str] = field(default_factory=set)
    # False if it may write more than `writes`.
    complete: bool = True


def dialect_of(connection: Connection) -> str:
    return "duckdb" if connection.kind == "embedded" else connection.kind


def quote_mark(dialect: str) -> str:
    """Around a name."""
    return "`" if dialect == "spark" else '"'


@lru_cache(maxsize=1024)
def parse(sql: str, dialect: str) -> tuple[exp.Expr, ...]:
    """The statements, which the caller must not change. A `Mistake`'s place is its line."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        found = sqlglot.parse(PARAMETER.sub("_", sql), read=dialect if sqlglot.Dialect.get(dialect) else None)
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise Mistake(f"This SQL cannot be read near '{first.get('highlight')}'.", first.get("line") or 1) from None
    except sqlglot.errors.SqlglotError, RecursionError:
        raise Mistake("This SQL cannot be read. Check its quotes, comments and brackets.", 1) from None
    return tuple(statement for statement in found if statement and not isinstance(statement, exp.Semicolon))


def is_query(statement: exp.Expr) -> bool:
    queries = (exp.Query, exp.Values, exp.Pivot, exp.Describe, exp.Summarize, exp.Show)
    return isinstance(statement, queries) and not statement.find(exp.DML, exp.Into)


def only_query(sql: str, dialect: str) -> None:
    """Raises a `Mistake`, whose place is a line, unless this is one SELECT."""
    try:
        statements = parse(sql, dialect)
        single = len(statements) == 1 and is_query(statements[0])
    except Mistake:
        if dialect != "duckdb":
            raise
        single = _is_duckdb_query(sql)
    if not single:
        raise Mistake("Write exactly one SELECT here. Other statements go in a job's 'sql' step.", 1)


def _is_duckdb_query(sql: str) -> bool:
    """DuckDB knows syntax that sqlglot does not, and words its errors better."""
    try:
        with duckdb.connect() as parser:
            return [statement.type for statement in parser.extract_statements(sql)] == [duckdb.StatementType.SELECT]
    except duckdb.Error as error:
        line = re.search(r"\nLINE (\d+):", str(error))
        raise Mistake(
            str(error).partition("\n")[0] + ".", int(line[1]) if line else sql.strip().count("\n") + 1
        ) from None


def without_semicolon(query: str, dialect: str) -> str:
    """A single query as it can stand inside another, on the same lines."""
    if ";" in query:
        for token in Dialect.get_or_raise(dialect).tokenize(PARAMETER.sub("_", query)):
            if token.token_type == TokenType.SEMICOLON:
                query = f"{query[: token.start]} {query[token.end + 1 :]}"
    return query


def parameter_in(query: str, dialect: str) -> tuple[str, int] | None:
    """The first parameter outside comments and quotes, and its line."""
    if PARAMETER.search(query):
        for token in Dialect.get_or_raise(dialect).tokenize(PARAMETER.sub("_", query)):
            if PARAMETER.match(query, token.start):
                return query[token.start : token.end + 1], token.line
    return None


def table_name(table: exp.Table, dialect: str) -> str:
    schema = table.db.lower()
    if not schema or (dialect == "duckdb" and schema == "warehouse" and not table.catalog):
        schema = DEFAULT_SCHEMAS.get(dialect, "default")
    return f"{schema}.{table.name.lower()}"


def tables(statement: exp.Expr) -> list[exp.Table]:
    """Without table functions and the names of common table expressions."""
    return [
        table
        for table in statement.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier) and (table.db or not _is_cte(table))
    ]


def _is_cte(table: exp.Table) -> bool:
    name, inside = table.name.lower(), table.find_ancestor(exp.CTE)
    node = table.parent
    while node:
        clause = node.args.get("with_") or exp.With()
        for cte in clause.expressions:
            # In `with orders as (select * from orders)`, the inner name is a table's.
            if cte.alias.lower() == name and (cte is not inside or clause.args.get("recursive")):
                return True
        node = node.parent
    return False


def mentions(query: str, dialect: str) -> list[Mention]:
    """Where a query names tables, in order."""
    try:
        statements = parse(query, dialect)
    except Mistake:
        guesses = re.finditer(r"(?i)\b(?:from|join)\s+(\w+\.\w+)\b(?![.(])", query)
        return [Mention(guess[1].lower(), 0, 0) for guess in guesses]
    found = []
    for statement in statements:
        for table in tables(statement):
            found.append(Mention(table_name(table, dialect), *_span(table.parts), bool(table.alias)))
        named = {mention.name for mention in found}
        for column in statement.find_all(exp.Column):
            if (name := f"{column.db}.{column.table}".lower()) in named:
                found.append(Mention(name, *_span(column.parts[:-1]), qualifies=True))
    return sorted(found, key=lambda mention: mention.start)


def _span(parts: list[exp.Expr] | list[exp.Identifier]) -> tuple[int, int]:
    return parts[0].meta.get("start", 0), parts[-1].meta.get("end", -1) + 1


def effects(sql: str, dialect: str) -> Effects:
    """What a script reads and writes."""
    try:
        statements = parse(sql, dialect)
    except Mistake:
        return _guess(sql, dialect)
    found, temporary = Effects(), set()
    harmless = (exp.Transaction, exp.Commit, exp.Set, exp.Comment)
    for statement in statements:
        targets = _targets(statement)
        for table in tables(statement):
            if not any(table is target for target in targets):
                found.reads.add(table_name(table, dialect))
        names = {table_name(target, dialect) for target in targets}
        if isinstance(statement, exp.Alter) and (rename := statement.find(exp.AlterRename)):
            names.add(new := f"{table_name(statement.this, dialect).partition('.')[0]}.{rename.this.name.lower()}")
            found.reads -= {table_name(rename.this, dialect), new}
            found.replaced |= names
        if isinstance(statement, exp.Create | exp.Drop) and not (
            statement.key == "create" and statement.args.get("exists")
        ):
            found.replaced |= names
        if statement.find(exp.TemporaryProperty):
            temporary |= names
        found.writes |= names
        makes_room = isinstance(statement, exp.Create) and statement.kind in ("SCHEMA", "INDEX")
        known = targets or makes_room or is_query(statement) or isinstance(statement, harmless)
        found.complete &= bool(known or MAINTENANCE.match(statement.sql(comments=False)))
    if not found.complete:
        guessed = _guess(sql, dialect)
        found.writes |= guessed.writes
        found.replaced |= guessed.replaced
    return Effects(found.reads - temporary, found.writes - temporary, found.replaced - temporary, found.complete)


def _guess(sql: str, dialect: str) -> Effects:
    """For SQL that sqlglot cannot read: the tables that it plainly writes."""
    found = Effects(complete=False)
    for statement in PLAIN_WRITE.finditer(sql.lower().replace('"', "")):
        name = ".".join([DEFAULT_SCHEMAS.get(dialect, "default"), *statement["name"].split(".")][-2:])
        found.writes.add(name)
        if statement["replaced"]:
            found.replaced.add(name)
    return found


def _targets(statement: exp.Expr) -> list[exp.Table]:
    found = [node.this for node in statement.find_all(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into)]
    if isinstance(statement, exp.TruncateTable):
        found += statement.expressions
    elif isinstance(statement, exp.Create | exp.Alter | exp.Drop) and statement.kind in ("TABLE", "VIEW"):
        found += statement.args.get("tables") or [statement.this]
    plain = (node.this if isinstance(node, exp.Schema) else node for node in found)
    return [node for node in plain if isinstance(node, exp.Table)]
