"""A SELECT that a job's definition holds."""

from tidemill.spec import syntax
from tidemill.spec.lineage import script_tables
from tidemill.spec.scope import Scope


def tables_read(sql: str, connection: str, scope: Scope) -> list[str]:
    """Also checks that it is one SELECT."""
    definition = scope.connections[connection]
    syntax.only_query(sql, syntax.dialect_of(definition))
    return sorted(script_tables(sql, connection, definition, scope.models)[0])
