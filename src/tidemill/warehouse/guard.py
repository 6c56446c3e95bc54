"""Decides which SQL may run in the embedded warehouse.

DuckDB's lock-down leaves the database's own files open to SQL, and types a SELECT as such even if it holds
a COPY. So every statement's tokens are checked here, and a read's whole syntax tree as well.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb
import msgspec

from tidemill.core.errors import Forbidden
from tidemill.warehouse.protocol import READS_ONLY

Cursor = duckdb.DuckDBPyConnection
# Their rows depend on their arguments alone.
GENERATORS = {"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"}
CATALOG = "columns constraints databases dependencies functions indexes keywords schemas sequences tables types views"
TABLE_FUNCTIONS = {
    *GENERATORS,
    *(f"duckdb_{name}" for name in [*CATALOG.split(), "memory", "settings", "variables"]),
    *(f"pragma_{name}" for name in ("collations", "database_size", "show", "storage_info", "table_info", "version")),
    *("query", "query_table", "summary", "histogram", "histogram_values", "pg_timezone_names", "icu_calendar_names"),
}
# The first binds SQL given as text, which the guard cannot see.
REFUSED_SCALARS = {"json_serialize_plan", "write_log"}
QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
OBJECTS = "table|view|schema|index|sequence|type|macro|function"
SCRIPT = re.compile(
    rf"""(explain\ (analy[sz]e\ )?)?
    (\(|(select|from|with|values|table|describe|show|summarize|pivot|unpivot|insert|update|delete|merge|truncate)\b)
    |(create\ (or\ replace\ )?(temp\ |temporary\ |unique\ |recursive\ )?|drop\ |alter\ )({OBJECTS})\b
    |(comment\ on|set\ variable|call|analy[sz]e|vacuum|(force\ )?checkpoint)\b""",
    re.VERBOSE,
)
# DuckDB's parser reads these as spaces.
ODD_SPACES = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
PATH = re.compile(r"^[.~]*/|/.*/")
NO_FILES = (
    "SQL in the warehouse cannot reach files or settings. Load files with a sync, and write them with a delivery."
)


class Function(NamedTuple):
    name: str
    kind: str
    stability: str | None
    macro: str | None


def tokens(sql: str) -> list[str]:
    text = ODD_SPACES.sub(" ", sql)
    data, found = text.encode(), duckdb.tokenize(text)
    ends = [*(start for start, _ in found[1:]), len(data)]
    return [
        data[start:end].decode().strip()
        for (start, kind), end in zip(found, ends, strict=False)
        if kind != duckdb.token_type.comment
    ]


def words(sql: str) -> list[str]:
    """The tokens in lower case, without comments."""
    return [token.lower() for token in tokens(sql)]


def without_semicolon(statement: str) -> str:
    data = statement.encode()
    return data[: next((at for at, _ in duckdb.tokenize(statement) if data[at : at + 1] == b";"), None)].decode()


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        if isinstance(node := pending.pop(), dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def syntax_tree(cursor: Cursor, sql: str) -> dict[str, Any]:
    found = cursor.execute("select system.main.json_serialize_sql(?, skip_null := true)", [sql]).fetchall()
    return msgspec.json.decode(found[0][0], type=dict[str, Any])


class Guard:
    def __init__(self, cursor: Cursor) -> None:
        found = cursor.execute(
            "select distinct function_name, function_type, stability, macro_definition "
            "from duckdb_functions() where internal"
        )
        self.functions = [Function(*row) for row in found.fetchall()]
        # Whatever a later DuckDB adds is refused until it is listed above.
        tabular = {function.name for function in self.functions if function.kind in ("table", "table_macro")}
        self._refused = tabular - TABLE_FUNCTIONS | REFUSED_SCALARS
        self._suspect = {*self._refused, "copy", "query", "&"}

    def any_statement(self, cursor: Cursor, sql: str) -> None:
        """Also for Tidemill's own statements, which hold users' SQL."""
        if self._suspect.isdisjoint(re.findall(r"[a-z0-9_]+|&", sql.lower())):
            return
        found = ["", *words(sql), "", "", ""]
        for at, word in enumerate(found[:-3]):
            name = word.strip("\"'")
            if word == "u" and found[at + 1] == "&" and found[at + 2].startswith('"'):
                raise Forbidden('Write this name plainly, without U&"…".')
            if word == "copy" and _starts_a_statement(found, at):
                raise Forbidden(f"COPY is not allowed. {NO_FILES}")
            if found[at + 1] != "(" or _names_a_table(found, at):
                continue
            if name in self._refused:
                raise Forbidden(f"{name}() is not allowed. {NO_FILES}")
            if name == "query":
                if not re.fullmatch("'([^']|'')*'", found[at + 2]) or found[at + 3] != ")":
                    raise Forbidden("query() takes only plain text in quotes here.")
                self.read(cursor, tokens(sql)[at + 1][1:-1].replace("''", "'"))

    def script(self, cursor: Cursor, sql: str) -> None:
        """One statement of a user's script."""
        if not SCRIPT.match(start := " ".join(words(sql)[:6])):
            raise Forbidden(f"{' '.join(start.split()[:2]).upper()} … is not allowed. {NO_FILES}")
        self.any_statement(cursor, sql)

    def read(self, cursor: Cursor, sql: str) -> None:
        statements = cursor.extract_statements(sql)
        if explain := re.match(r"(?i)\s*explain\s+(analy[sz]e\s)?", sql):
            return self.read(cursor, sql[explain.end() :])
        if len(statements) == 1 and statements[0].type == duckdb.StatementType.MULTI and "pivot" in sql.lower():
            raise Forbidden("List this PIVOT's values, as in: ON year IN (2026, 2027).")
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise Forbidden(READS_ONLY)
        self.any_statement(cursor, sql)
        if (tree := syntax_tree(cursor, sql))["error"]:
            raise Forbidden(READS_ONLY)
        for node in nodes(tree):
            kind = str(node.get("type"))
            if kind.endswith("_NODE") and kind not in QUERY_NODES:
                raise Forbidden(READS_ONLY)
            if (name := str(node.get("function_name")).lower()) in self._refused and not node.get("is_operator"):
                raise Forbidden(f"{name}() is not allowed. {NO_FILES}")
            if kind == "BASE_TABLE" and PATH.search(".".join(node["qualified_name"]["path"])):
                raise Forbidden(NO_FILES)
        return None


def _starts_a_statement(found: list[str], at: int) -> bool:
    while found[at - 1] == "(":
        at -= 1
    return found[at - 1] in ("", ";") or (found[at] == "(" and found[at - 1] in ("as", "materialized", ")"))


def _names_a_table(found: list[str], at: int) -> bool:
    """As in `insert into raw.query (id)`."""
    while found[at - 1] == ".":
        at -= 2
    return found[at - 1] in ("into", "table", "view", "exists", "references")
