"""A first project file, written around the data files in a folder."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tidemill.core.errors import BadInput, Conflict
from tidemill.spec.connections.files import data_stem
from tidemill.spec.folder import PROJECT_FILE

MAX_DEPTH = 3
MAX_TABLES = 500
NOT_DATA = {"node_modules", "__pycache__", "reports", "package.json", "package-lock.json", "tsconfig.json"}
EXAMPLE = "day,product,amount\n2027-01-04,tea,12.50\n2027-01-04,coffee,20.00\n2027-01-05,tea,7.25\n"

TEMPLATE = """\
connections:
  data: {{kind: files, path: .}}
  outbox: {{kind: files, path: reports}}

jobs:
  load:
    cron: "0 6 * * *"  # while `tidemill up` runs; in UTC unless you set workspace.timezone
    sync:
      from: data
      tables:  # each becomes raw.<name>
{tables}

# To go on, take the # off the lines below. They add a cached model and a report.
#  marts:
#    after: [load]
#    cache: [marts.size]
#  report:
#    after: [marts]
#    deliver:
#      query: select * from marts.size
#      format: xlsx
#      to: [{{via: outbox, path: "size-{{date}}.xlsx"}}]
#
#models:  # or put the SQL in models/marts/size.sql
#  marts.size:
#    sql: select count(*) as total from raw."{first}"
#    cache: {{}}  # or, for a large model, by day: {{partition: day, lookback: 3d, full_every: 7d}}
"""
EMPTY = "# Define connections, models and jobs here or in the web app. `tidemill export` prints them all.\n"


def _make_room(folder: Path) -> None:
    if (folder / PROJECT_FILE).exists():
        raise Conflict(f"{folder} already has a {PROJECT_FILE}. Edit it, or move it away first.")
    folder.mkdir(parents=True, exist_ok=True)


def write_empty(folder: Path) -> None:
    _make_room(folder)
    (folder / PROJECT_FILE).write_text(EMPTY)


def write_starter(folder: Path) -> dict[str, str]:
    """Returns the tables found, each with its file."""
    _make_room(folder)
    found: dict[str, str] = {}
    for path, stem in _data_files(folder):
        if len(found) == MAX_TABLES:
            raise BadInput(
                f"There are over {MAX_TABLES} data files here. Start in a folder with a few, then read the "
                'others with a pattern such as path: "orders-*.csv".'
            )
        found[_table_name(stem, found)] = path.relative_to(folder).as_posix()
    if not found:
        (folder / "data").mkdir(exist_ok=True)
        (folder / "data" / "example.csv").write_text(EXAMPLE)
    (folder / "reports").mkdir(exist_ok=True)  # or `tidemill doctor` would fail a new project's outbox
    tables = found or {"example": "data/example.csv"}
    # JSON's quoting is YAML's too.
    lines = [f"        {name}: {{path: {json.dumps(path, ensure_ascii=False)}}}" for name, path in tables.items()]
    (folder / PROJECT_FILE).write_text(TEMPLATE.format(tables="\n".join(lines), first=next(iter(tables))), "utf-8")
    return found


def _data_files(folder: Path) -> Iterator[tuple[Path, str]]:
    for parent, folders, names in os.walk(folder):
        deeper = len(Path(parent).relative_to(folder).parts) < MAX_DEPTH and "pyvenv.cfg" not in names
        folders[:] = sorted(name for name in folders if deeper and name[0] != "." and name not in NOT_DATA)
        for name in sorted(names):
            if name not in NOT_DATA and (stem := data_stem(name)):
                yield Path(parent, name), stem


def _table_name(stem: str, taken: dict[str, str]) -> str:
    """One that SQL takes without quotes, and YAML as text."""
    base = re.sub(r"\W+", "_", stem.lower()).strip("_")[:55] or "data"
    name = base = f"t_{base}" if base[0].isdigit() or base in ("null", "true", "false") else base
    number = 1
    while name in taken:
        name = f"{base}_{(number := number + 1)}"
    return name
