"""A query's result inside the server, in a form that leaves as Arrow, exactly and a batch at a time."""

import re
from typing import Any

import duckdb

from tidemill.core.errors import BadInput
from tidemill.warehouse.guard import Cursor, without_semicolon
from tidemill.warehouse.protocol import Parameters, literal, quote

# Arrow would garble these, so they leave as text.
AS_TEXT = re.compile(r"""("[^"]*"|'[^']*')|\b(UHUGEINT|TIME WITH TIME ZONE|BIT|BIGNUM|VARIANT|GEOMETRY)\b(?! \w)""")


def exact(cursor: Cursor, sql: str, parameters: Parameters | None) -> tuple[duckdb.DuckDBPyRelation, list[str]]:
    """And its columns' own types."""
    statement = cursor.extract_statements(sql)[-1]
    values = named(statement, parameters)
    result = relation(cursor, statement.query, values)
    columns = [(name, str(kind)) for name, kind, *_ in result.description]
    safe = [_for_arrow(f"#{n}", name, kind) for n, (name, kind) in enumerate(columns, 1)]
    if any(safe) and statement.type == duckdb.StatementType.SELECT:
        casts = (f"{safe[n] or f'#{n + 1}'} as {quote(name)}" for n, (name, _) in enumerate(columns))
        result = relation(cursor, f"select {', '.join(casts)} from ({without_semicolon(statement.query)}\n)", values)
    return result, [kind for _, kind in columns]


def relation(cursor: Cursor, sql: str, values: dict[str, Any]) -> duckdb.DuckDBPyRelation:
    """Only a relation streams: a cursor's own Arrow reader first gathers every row."""
    try:
        return cursor.sql(f"/**/{sql}", params=values)  # or its errors would not count the blank lines at its start
    except duckdb.BinderException, duckdb.CatalogException:
        cursor.execute(sql, values)  # which fails alike, and names the line
        raise


def named(statement: duckdb.Statement, parameters: Parameters | None) -> dict[str, Any]:
    given = {name.lower(): value for name, value in (parameters or {}).items()}
    if missing := sorted(name for name in statement.named_parameters if name.lower() not in given):
        raise BadInput(f"There is no value for ${missing[0]}. Steps have $slot, $interval_start and $interval_end.")
    return {name: given[name.lower()] for name in statement.named_parameters}


def _for_arrow(column: str, name: str, kind: str) -> str | None:
    """What to select in the place of a column that Arrow would garble."""
    if kind == "INTERVAL":  # its nanoseconds wrap round at 292 years, so such hours go as days, which compare equal
        days = f"(hour({column}) // 24)"
        return f"if(abs({days}) < 100000, {column}, {column} - to_hours({days} * 24) + to_days({days}::int))"
    as_text = AS_TEXT.sub(lambda found: found[1] or "VARCHAR", kind)
    if re.search(r"\bINTERVAL\b", kind):
        refusal = literal(f"{name} has an interval of a million hours or more inside it. Cast it to text.")
        too_long = rf"regexp_matches({column}::text, '\d{{7}}:\d\d:\d\d')"
        return f"if({too_long}, error({refusal}), [{column}])[1]::{as_text}"
    return None if as_text == kind else f"{column}::{as_text}"
