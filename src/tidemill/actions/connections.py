"""Trying a connection, and looking at what it holds. These reach the other system, so they are for admins."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pydantic import ValidationError
lazy import pyarrow as pa

from tidemill.actions.actor import Actor
from tidemill.actions.definitions import Invalid
from tidemill.actions.extracts import MOST_ROWS
from tidemill.connectors.workspace import Workspace as Runtime
from tidemill.core.errors import NotFound
from tidemill.spec.base import Mistake
from tidemill.spec.mistakes import mistakes
from tidemill.spec.sync_tables import SyncTable, table_definition
from tidemill.store.models import Role, Workspace
from tidemill.store.runtime import runtime_of
lazy from tidemill.steps.sync.manage import preview
lazy from tidemill.warehouse.protocol import Table

Options = dict[str, Any] | None


def check_connection(actor: Actor, workspace: Workspace, name: str) -> str:
    """A line about what it found. It sends no message and writes nothing."""
    with _reaching(actor, workspace, "test a connection") as runtime:
        uses = runtime.connection(name).connectors
        if "source" in uses:
            with closing(runtime.connect(name, "source")) as source:
                return runtime.mask(source.test())
        if "warehouse" in uses:
            with closing(runtime.warehouse(name)) as warehouse:
                warehouse.query("select 1")
            return "It answers queries."
        runtime.connect(name, next(iter(uses))).test()
        return "No fault was found. Nothing was sent."


def list_tables(actor: Actor, workspace: Workspace, name: str) -> list[str]:
    with _reaching(actor, workspace, "list tables") as runtime:
        if _is_only_a_warehouse(runtime, name):
            with closing(runtime.warehouse(name)) as warehouse:
                return warehouse.tables()
        with closing(runtime.connect(name, "source")) as source:
            return list(source.tables())


def list_columns(actor: Actor, workspace: Workspace, name: str, table: str, options: Options = None) -> dict[str, str]:
    """The type of each. `options` are a table's, as under a sync's `tables`."""
    with _reaching(actor, workspace, "list columns") as runtime:
        if _is_only_a_warehouse(runtime, name):
            with closing(runtime.warehouse(name)) as warehouse:
                if (columns := warehouse.columns(Table.named(table))) is None:
                    raise NotFound(f"'{name}' has no table {table}. Write it as schema.table.")
                return columns
        with closing(runtime.connect(name, "source")) as source:
            return dict(source.columns(table, _checked(runtime, name, table, options)))


def preview_table(
    actor: Actor, workspace: Workspace, name: str, table: str, options: Options = None, limit: int = 100
) -> pa.Table:
    """The first rows that a sync would fetch. Nothing is stored."""
    with _reaching(actor, workspace, "preview a source") as runtime:
        _checked(runtime, name, table, options)
        actor.audit(workspace, "preview source", name, table)
        return preview(runtime, name, table, options, min(limit, MOST_ROWS))


@contextmanager
def _reaching(actor: Actor, workspace: Workspace, to: str) -> Iterator[Runtime]:
    actor.require(Role.ADMIN, workspace, to)
    with (runtime := runtime_of(workspace)).masking():
        yield runtime if actor.is_operator else runtime.for_guest()


def _is_only_a_warehouse(runtime: Runtime, name: str) -> bool:
    return list(runtime.connection(name).connectors) == ["warehouse"]


def _checked(runtime: Runtime, name: str, table: str, options: Options) -> SyncTable:
    connection = runtime.connection(name)
    try:
        checked = table_definition(connection.kind).model_validate(options)
        checked.check(table, connection)
    except (ValidationError, Mistake) as error:
        raise Invalid(mistakes(error)) from None
    return checked
