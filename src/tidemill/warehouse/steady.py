"""Whether a query's result is certain to depend on its tables alone."""

import re
from collections.abc import Sequence

from tidemill.warehouse.guard import GENERATORS, Cursor, nodes, syntax_tree, words

# DuckDB calls these stable, because they hold still within one query.
CLOCKS = re.compile(
    r"(get_)?current_\w+|local(time|timestamp)|now|today|age|transaction_timestamp|getvariable|txid_\w+"
)


def unchanging_inputs(
    cursor: Cursor, sql: str, functions: Sequence[tuple[str, str, str | None, str | None]]
) -> list[str] | None:
    """`functions` are DuckDB's own: name, type, stability and a macro's text."""
    changing = {name for name, _, stability, _ in functions if stability == "VOLATILE" or CLOCKS.fullmatch(name)}
    changing.discard("error")
    macros = [(name, set(re.findall(r"\w+", text.lower()))) for name, *_, text in functions if text]
    while (
        more := {
            name for name, used in macros if used & changing or "select" in used or any(map(CLOCKS.fullmatch, used))
        }
        - changing
    ):
        changing |= more
    own = {
        row[0].lower()
        for row in cursor.execute("select function_name from duckdb_functions() where not internal").fetchall()
    }
    # `current_date` and its kin parse as columns.
    if (tree := syntax_tree(cursor, sql))["error"] or any(
        CLOCKS.fullmatch(w) for w in words(sql) if "time" in w or "current_" in w
    ):
        return None
    kinds = dict(
        cursor.execute(
            """select lower(table_schema || '.' || table_name), table_type from information_schema.tables
            where table_catalog = current_database()"""
        ).fetchall()
    )
    ctes = {entry["key"].lower() for node in nodes(tree) for entry in node.get("cte_map", {}).get("map", ())}
    tables = set()
    for node in nodes(tree):
        if node.get("sample") or node.get("type") in ("SHOW_REF", "VALUE_PARAMETER"):
            return None
        if str(node.get("function_name")).lower() in changing | own:
            return None
        if node.get("type") == "TABLE_FUNCTION" and node["function"].get("function_name") not in GENERATORS:
            return None
        if node.get("type") == "BASE_TABLE":
            path = [part.lower() for part in node["qualified_name"]["path"]]
            if kinds.get(name := ".".join(["main", *path][-2:])) == "BASE TABLE":
                tables.add(name)
            elif name in kinds or len(path) > 1 or path[0] not in ctes:
                return None
    return sorted(tables)
