"""The tables and columns that the SQL editor completes."""

from django.http import JsonResponse

from tidemill.actions.connections import list_tables
from tidemill.actions.sql import SqlSession
from tidemill.core.errors import Forbidden, TidemillError
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.web.visit import Visit, page

COLUMNS = """
select table_schema || '.' || table_name as name, column_name::text as col, lower(data_type) as type
from information_schema.columns
where table_schema not in ('information_schema', 'pg_catalog') and substr(table_schema, 1, 9) <> '_tidemill'
order by 1, ordinal_position limit 50000
"""


def tables_of(visit: Visit, connection: str = WAREHOUSE) -> dict[str, dict[str, str]]:
    """By schema.table, the type of each column."""
    tables: dict[str, dict[str, str]] = {}
    with SqlSession(visit.actor, visit.workspace, connection) as session:
        if session.dialect == "spark":  # each table's columns would take a request
            return {name: {} for name in list_tables(visit.actor, visit.workspace, connection)}
        for row in session.read(COLUMNS).read_all().to_pylist():
            tables.setdefault(row["name"], {})[row["col"]] = row["type"]
    return tables


@page
def names(visit: Visit) -> JsonResponse:
    try:
        return JsonResponse(tables_of(visit, visit.text("connection") or WAREHOUSE))
    except Forbidden:
        raise
    except TidemillError:
        # Typing goes on without suggestions. Running the SQL says what is wrong.
        return JsonResponse({})
