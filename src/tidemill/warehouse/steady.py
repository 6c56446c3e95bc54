"""Whether a query's result is certain to depend on its tables alone."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tidemill.warehouse.guard import GENERATORS, Cursor, Function, nodes, syntax_tree, words
from tidemill.warehouse.protocol import literal

# DuckDB calls these stable, because they hold still within one query. Some parse as columns.
CLOCK_WORDS = re.compile(r"current_(date|time|timestamp)|localtime(stamp)?")
CLOCKS = re.compile(rf"{CLOCK_WORDS.pattern}|(get_)?current_\w+|now|today|age|transaction_\w+|getvariable|txid_\w+")


class Steadiness:
    def __init__(self, built_in: Sequence[Function]) -> None:
        self._built_in = built_in
        self._remembered: dict[str, set[str]] = {}

    def forget(self) -> None:
        """Users' macros may have changed."""
        self._remembered = {}

    def inputs(self, cursor: Cursor, sql: str) -> list[str] | None:
        """The tables that it reads. None if it may depend on anything else."""
        if (tree := syntax_tree(cursor, sql))["error"] or any(map(CLOCK_WORDS.fullmatch, words(sql))):
            return None
        found, changing = list(nodes(tree)), self._changing | self._macros(cursor)
        if any(_may_change(node, changing) for node in found):
            return None
        ctes = {f"main.{entry['key'].lower()}" for node in found for entry in node.get("cte_map", {}).get("map", ())}
        paths = (node["qualified_name"]["path"] for node in found if node.get("type") == "BASE_TABLE")
        names = {".".join(["main", *path][-2:]).lower() for path in paths}
        tables = _among(cursor, "table", names)
        if names - tables - ctes or _among(cursor, "view", names - tables):
            return None
        return sorted(tables)

    @cached_property
    def _changing(self) -> set[str]:
        changing = {f.name for f in self._built_in if f.stability == "VOLATILE" or CLOCKS.fullmatch(f.name)} - {"error"}
        changing |= {"select", "current_date", "current_time", "current_timestamp"}  # as words in a macro
        macros = [(f.name, set(re.findall(r"\w+", f.macro.lower()))) for f in self._built_in if f.macro]
        while more := {name for name, used in macros if used & changing} - changing:
            changing |= more
        return changing

    def _macros(self, cursor: Cursor) -> set[str]:
        if "macros" not in (remembered := self._remembered):
            found = cursor.execute("select lower(function_name) from duckdb_functions() where not internal").fetchall()
            remembered["macros"] = {name for (name,) in found}
        return remembered["macros"]


def _may_change(node: dict[str, Any], functions: set[str]) -> bool:
    if node.get("type") == "TABLE_FUNCTION":
        return node["function"].get("function_name") not in GENERATORS
    odd = node.get("sample") or node.get("type") in ("SHOW_REF", "VALUE_PARAMETER")
    return bool(odd) or str(node.get("function_name")).lower() in functions


def _among(cursor: Cursor, kind: str, names: set[str]) -> set[str]:
    if not names:
        return set()
    name = f"lower(schema_name || '.' || {kind}_name)"
    sql = f"select {name} from duckdb_{kind}s() where {name} in ({', '.join(map(literal, names))})"
    return {found for (found,) in cursor.execute(sql).fetchall()}
