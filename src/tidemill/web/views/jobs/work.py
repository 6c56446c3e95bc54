"""What a job does, as a form: the same for a new job and for one that exists."""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from types import GenericAlias
from typing import Any

from django.http import QueryDict

from tidemill.actions.connections import list_tables, preview_table
from tidemill.actions.trials import try_sql
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.base import WAREHOUSE, Use, connection_kinds
from tidemill.spec.connections.files import FileTable, data_stem
from tidemill.spec.sync_tables import DatabaseTable, SyncTable, table_definition
from tidemill.web.fields import Group, Rows
from tidemill.web.forms import ROOT, Form, Hint
from tidemill.web.samples import Sample, sample_of
from tidemill.web.visit import Visit

SAMPLED = 20
TABLES = f"{ROOT}.sync.tables"
SQL = Hint("sql", "SQL")
HINTS = {
    "sync.tables.*.mode": Hint(description="Replace all rows, append new ones, merge by key, or replace each day"),
    "sync.tables.*.enrich": Hint("sql", "Enrichment"),
    "sync.tables.*.query": Hint("sql"),
    "sync.schema": Hint(description="Where the tables go in each destination"),
    "index.query": Hint("sql"),
    "index.text": Hint(label="Text columns"),
    "index.text.*": Hint(label="Weight", default=1),
    "deliver.query": Hint("sql", description="A SELECT. Its rows are the report"),
    "deliver.queries.*": SQL,
    "deliver.only_if": Hint("sql"),
    "deliver.message": Hint("area"),
    "deliver.title": Hint(label="Report title"),
    "deliver.to": Hint(label="Recipients"),
    "deliver.stale": Hint(label="If its data is stale"),
    "cache.refresh": Hint(label="Choose the data", description="Otherwise it refreshes what is new"),
}


@dataclass
class Trial:
    """What trying some SQL or a table came to."""

    # The id of the field that it belongs under.
    at: str = ""
    sample: Sample | None = None
    words: str = ""
    error: str = ""
    line: int | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self.sample.columns] if self.sample else []


@dataclass
class Source:
    """The tables that a sync could take."""

    tables: list[str] = field(default_factory=list)
    error: str = ""


def connections_for(visit: Visit, *uses: Use) -> list[str]:
    kinds = visit.workspace.connections.order_by("name").values_list("name", "kind")
    return [name for name, kind in kinds if any(use in connection_kinds[kind].connectors for use in uses)]


def table_type(visit: Visit, source: str) -> type[SyncTable]:
    found = visit.workspace.connections.filter(name=source).first()
    return table_definition(found.kind) if found else SyncTable


def work_hints(visit: Visit, source: str) -> dict[str, Hint]:
    warehouses = Hint(choices=connections_for(visit, "warehouse"))
    return HINTS | {
        "sync.from": Hint(label="Connection", choices=connections_for(visit, "source")),
        "sync.to": Hint(label="Destinations", choices=connections_for(visit, "warehouse", "folder")),
        "sync.tables": Hint(type=GenericAlias(dict, (str, table_type(visit, source)))),
        "index.connection": warehouses,
        "deliver.connection": warehouses,
        "deliver.to.*.via": Hint(choices=connections_for(visit, "outbox", "folder")),
    }


def table_for(kind: type[SyncTable], table: str) -> tuple[str, dict[str, str]]:
    """A name and options with which a sync takes one of the tables that its source lists."""
    if issubclass(kind, FileTable):
        file = PurePosixPath(table).name
        stem, options = data_stem(file) or file, {"path": re.sub(r"[*?[]", r"[\g<0>]", table)}
    else:
        key = "table" if issubclass(kind, DatabaseTable) else "stream" if "stream" in kind.model_fields else "path"
        stem, options = table.rpartition(".")[2], {key: table}
    name = re.sub(r"\W+", "_", stem).strip("_").lower()[:60] or "data"
    return name, options


def with_picked(visit: Visit, source: str) -> QueryDict:
    """What was posted, with a row for the table that was picked, if one was. That row is then previewed."""
    posted = visit.request.POST.copy()
    if table := posted.get("pick"):
        name, options = table_for(table_type(visit, source), table)
        taken = {posted.get(f"{TABLES}.{row}.key") for row in posted.getlist(TABLES)}
        row = posted["preview"] = f"n{secrets.token_hex(3)}"
        posted.appendlist(TABLES, row)
        posted[f"{TABLES}.{row}.key"] = f"{name}_{len(taken)}" if name in taken else name
        posted.update({f"{TABLES}.{row}.is.{key}": value for key, value in options.items()})
    return posted


def source_of(visit: Visit, form: Form) -> Source:
    if not (visit.can_change and (name := form["sync.from"].value)):
        return Source()
    try:
        return Source(list_tables(visit.actor, visit.workspace, name))
    except TidemillError as error:
        return Source(error=str(error))


def try_query(visit: Visit, sql: str, connection: str, at: str = "") -> Trial:
    try:
        found = try_sql(visit.actor, visit.workspace, sql, connection or WAREHOUSE, SAMPLED)
    except TidemillError as error:
        return Trial(at, error=str(error), line=getattr(error, "line", None))
    return Trial(at, words=found) if isinstance(found, str) else Trial(at, sample_of(found))


def preview(visit: Visit, form: Form, work: str, wanted: str | None) -> Trial:
    """`wanted` is a sync's row. The columns that it finds are then suggested."""
    if not wanted:
        return Trial()
    if work == "sync":
        return _preview_table(visit, form, wanted)
    group: Group = form[work]
    query = group["query"].value or next(iter((group.value or {}).get("queries", {}).values()), "")
    trial = try_query(visit, query or "", group["connection"].value, group["query"].id)
    _suggest(group, trial, "key", "text", "filters", "chart.x", "chart.y")
    return trial


def _preview_table(visit: Visit, form: Form, wanted: str) -> Trial:
    tables: Rows = form["sync.tables"]
    if not (row := next((row for row in tables.rows if row.id == wanted), None)):
        return Trial()
    assert row.key and isinstance(row.item, Group)
    # The columns must be there to choose from before the mode is complete.
    later = ("mode", "key", "cursor", "lookback", "day", "days", "deletes")
    options: dict[str, Any] = {key: value for key, value in (row.item.value or {}).items() if key not in later}
    if not issubclass(table_type(visit, form["sync.from"].text), FileTable | DatabaseTable):
        options = row.item.value or {}
    try:
        rows = preview_table(
            visit.actor, visit.workspace, form["sync.from"].text, row.key.text.strip(), options, SAMPLED
        )
    except TidemillError as error:
        return Trial(row.item.id, error=str(error))
    trial = Trial(row.item.id, sample_of(rows))
    _suggest(row.item, trial, "key", "cursor", "day", "columns", "exclude")
    return trial


def _suggest(group: Group, trial: Trial, *paths: str) -> None:
    for path in paths:
        with suppress(KeyError):
            group[path].choices = trial.columns
