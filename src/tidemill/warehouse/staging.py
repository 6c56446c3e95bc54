"""Offers a client's data to a statement by name, without opening any other folder to SQL."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from tidemill.core.errors import TidemillError
from tidemill.warehouse.guard import Cursor
from tidemill.warehouse.protocol import literal, quote


class Spool:
    """Arrow batches that a client wrote to a file. DuckDB pulls them one by one, so memory stays flat."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.ipc.open_stream(pa.OSFile(self._path)).__arrow_c_stream__(requested_schema)


@contextmanager
def staged(cursor: Cursor, data: dict[str, str | list[str]], folder: Path) -> Iterator[None]:
    """For each name, the path of a spool or a list of Parquet files."""
    with ExitStack() as undo:
        for name, source in data.items():
            if isinstance(source, str):
                undo.callback(os.unlink, source)
                cursor.register(name, Spool(source))
                undo.callback(_quietly, cursor.unregister, name)
            else:
                files = f"[{', '.join(literal(_link(Path(path), folder, undo)) for path in source)}]"
                _refuse_rounding(cursor, files)
                scan = f"read_parquet({files}, union_by_name = true, hive_partitioning = false)"
                cursor.execute(f"create or replace temp view {quote(name)} as from {scan}")
                undo.callback(_quietly, cursor.execute, f"drop view if exists temp.{quote(name)}")
        yield


def _link(path: Path, folder: Path, undo: ExitStack) -> str:
    # DuckDB's own reader is the fastest, and it may open files where DuckDB spills. Without a suffix,
    # the name cannot be used as a table in users' SQL.
    folder.mkdir(exist_ok=True)
    link = folder / secrets.token_hex(12)
    undo.callback(link.unlink, missing_ok=True)
    try:
        link.hardlink_to(path.resolve())
    except OSError:  # it is on another disk
        shutil.copyfile(path, link)
    return str(link)


def _refuse_rounding(cursor: Cursor, files: str) -> None:
    for name, digits in cursor.execute(f"select name, precision from parquet_schema({files})").fetchall():
        if digits and digits > 38:
            raise TidemillError(f"The column '{name}' has {digits} digits, and DuckDB holds 38. Load it as text.")


def _quietly(undo: Any, argument: str) -> None:
    with suppress(duckdb.Error):  # in a failed transaction, the rollback undoes it
        undo(argument)
