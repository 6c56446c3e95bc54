"""Commands for extracts, cursors and sources."""

import shutil
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.error import YAMLError

from tidemill.cli.app import AsJson, JobName, RunId, app, enter
from tidemill.cli.data import print_rows
from tidemill.cli.history import print_extracts
from tidemill.cli.output import local, print_json, print_table, say
from tidemill.cli.running import attend
from tidemill.core.errors import BadInput, Conflict
lazy from tidemill.actions import connections, cursors, extracts
lazy from tidemill.actions.extracts import refetch_run
lazy from tidemill.steps.sync.position import Position
lazy from tidemill.store.models import Workspace

extract = typer.Typer(help="Preview or download an extract.", no_args_is_help=True)
cursor = typer.Typer(help="Show, set or reset a sync's cursors.", no_args_is_help=True)
connection = typer.Typer(help="Test a connection, and look at what it holds.", no_args_is_help=True)
for name, group in {"extract": extract, "cursor": cursor, "connection": connection}.items():
    app.add_typer(group, name=name)

ExtractId = Annotated[int, typer.Argument(metavar="EXTRACT")]
Table = Annotated[str, typer.Argument(metavar="TABLE")]
Name = Annotated[str, typer.Argument(metavar="CONNECTION")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Options = Annotated[str, typer.Option(metavar="YAML", help="The table's, as in '{path: /spend, records: data}'.")]
Format = StrEnum("Format", ["parquet", "csv"])


@app.command()
def refetch(run: RunId, as_json: AsJson = False) -> None:
    """Discard a sync's run, and fetch the same range again."""
    actor, workspace = enter(apply=True)
    attend(actor, workspace, refetch_run(actor, workspace, run), as_json)


@app.command("extracts")
def list_extracts(run: RunId, as_json: AsJson = False) -> None:
    """List a run's extracts."""
    actor, workspace = enter()
    found = extracts.list_extracts(actor, workspace, run)
    if as_json:
        print_json(found)
    elif found:
        print_extracts(found)
    else:
        say(f"Run {run} has no extracts: it fetched nothing, or they are past their retention.")


@extract.command("preview")
def preview_extract(
    id: ExtractId, offset: Annotated[int, typer.Option(min=0)] = 0, limit: Limit = 20, as_json: AsJson = False
) -> None:
    """Print a page of its rows."""
    actor, workspace = enter()
    page = extracts.preview_extract(actor, workspace, id, offset, limit)
    print_rows(page.rows.to_reader(), as_json)
    if not as_json and (end := page.offset + page.rows.num_rows) < page.extract.rows:
        say(f"Rows {page.offset + 1:,} to {end:,} of {page.extract.rows:,}. Next: --offset {end}", aside=True)


@extract.command("download")
def download_extract(
    id: ExtractId,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None,
    format: Annotated[Format | None, typer.Option(help="Default: as FILE ends, or else parquet.")] = None,
) -> None:
    """Save it as Parquet or CSV."""
    actor, workspace = enter()
    as_csv = format == "csv" if format else bool(file and file.suffix.lower() == ".csv")
    name, content = extracts.download_extract(actor, workspace, id, "csv" if as_csv else "parquet")
    target = file / name if file and file.is_dir() else file or Path(name)
    if target.exists():
        raise Conflict(f"{target} is already there. Name another file.")
    with content, target.open("xb") as copy:
        shutil.copyfileobj(content, copy)
    say(f"Saved {target}.")


@cursor.command("show")
def show_cursors(
    job: JobName, table: Annotated[str | None, typer.Argument(metavar="[TABLE]")] = None, as_json: AsJson = False
) -> None:
    """Show where each table stands."""
    actor, workspace = enter()
    _print_positions(cursors.view_cursors(actor, workspace, job, table), workspace, as_json)


@cursor.command("set")
def set_cursor(
    job: JobName, table: Table, value: Annotated[str, typer.Argument(metavar="VALUE")], as_json: AsJson = False
) -> None:
    """Make the next run start from a value."""
    actor, workspace = enter(apply=True)
    _print_positions(cursors.set_cursor(actor, workspace, job, table, value), workspace, as_json)


@cursor.command("reset")
def reset_cursor(
    job: JobName,
    table: Table,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="And replace the table's rows and types.")] = False,
) -> None:
    """Make the next run read everything."""
    actor, workspace = enter(apply=True)
    cursors.reset_cursor(actor, workspace, job, table, rebuild=rebuild)
    say(f"The next run of {job} reads all of {table}{', and rebuilds its table' if rebuild else ''}.")


def _print_positions(positions: list[Position], workspace: Workspace, as_json: bool) -> None:
    if as_json:
        return print_json(positions)
    zone = workspace.limits.timezone
    return print_table(
        ["Table", "Destination", "Column", "Cursor", "Run", f"Loaded ({zone})"],
        ([p.table, p.destination, p.column, p.cursor, p.run, local(p.at, zone)] for p in positions),
    )


@connection.command("test")
def check_connection(name: Name) -> None:
    """Reach it, without sending or writing anything."""
    actor, workspace = enter(apply=True)
    say(f"{name}: {connections.check_connection(actor, workspace, name)}")


@connection.command("tables")
def list_tables(name: Name, as_json: AsJson = False) -> None:
    """List a source's tables."""
    actor, workspace = enter(apply=True)
    tables = connections.list_tables(actor, workspace, name)
    if as_json:
        print_json(tables)
    else:
        say("\n".join(tables) or f"{name} lists no tables.")


@connection.command("columns")
def list_columns(name: Name, table: Table, options: Options = "{}", as_json: AsJson = False) -> None:
    """List the columns of a source's table."""
    actor, workspace = enter(apply=True)
    columns = connections.list_columns(actor, workspace, name, table, _read_options(options))
    if as_json:
        print_json(columns)
    else:
        print_table(["Column", "Type"], columns.items())


@connection.command("preview")
def preview_table(
    name: Name, table: Table, options: Options = "{}", limit: Limit = 20, as_json: AsJson = False
) -> None:
    """Print the first rows that a sync would fetch."""
    actor, workspace = enter(apply=True)
    rows = connections.preview_table(actor, workspace, name, table, _read_options(options), limit)
    print_rows(rows.to_reader(), as_json)


def _read_options(text: str) -> dict[str, Any]:
    with suppress(YAMLError):
        if isinstance(options := YAML(typ="safe").load(text), dict):
            return options
    raise BadInput("--options takes keys and values, as in '{path: sales.csv, delimiter: tab}'.")
