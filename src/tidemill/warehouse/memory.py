"""The server's memory limit.

DuckDB keeps every block that it writes in memory until it meets its limit, so a load would grow with its rows.
While plain loads are all that runs, the limit is therefore held just above what they need.
"""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
lazy import pyarrow.parquet as pq

from tidemill.warehouse.guard import Cursor
from tidemill.warehouse.protocol import literal

MEMORY = "TIDEMILL_WAREHOUSE_MEMORY"
MB = 1 << 20
UNITS = {"bytes": 1, "KiB": 1 << 10, "MiB": MB, "GiB": 1 << 30, "TiB": 1 << 40}
# What a load needs at most, for each thread.
PER_THREAD, PER_COLUMN = 64 * MB, 2 * MB
# Parquet grows many times over in memory, and DuckDB holds a row group of each thread's at a time.
ROW_GROUP_COPIES = 4
STORED_GROUP_ROWS = 122_880
# Smaller files cannot fill much memory.
WORTH_HOLDING = 32 * MB
NEEDS_MEMORY = re.compile(
    r"\b(join|group|order|distinct|over|where|union|except|intersect|merge|update|delete)\b", re.I
)


class Memory:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        if chosen := os.environ.get(MEMORY):
            cursor.execute(f"set memory_limit = {literal(chosen)}")
        limit, self._threads = self._ask("select current_setting('memory_limit'), current_setting('threads')")
        amount, unit = limit.split()
        # DuckDB's own default is 80%, and it knows a container's limit.
        self._whole = int(float(amount) * UNITS[unit] * (1 if chosen else 50 / 80))
        self._now = self._loads = self._others = self._before = 0
        self._lock = threading.Lock()
        self._adjust()

    @contextmanager
    def working(self, sql: str = "", files: list[str] | None = None, left: int = 0) -> Iterator[int]:
        """Around each request, with the Parquet files that it reads. Yields the `left` for its commit."""
        with self._lock:
            need, spills = self._need(files) if files and not NEEDS_MEMORY.search(sql) else (0, False)
            if need and not self._loads:
                # Blocks of tables are only a cache, and can make way.
                held = "select sum(memory_usage_bytes) from duckdb_memory() where tag <> 'BASE_TABLE'"
                (self._before,) = self._ask(held)
            self._count(need := need or left, 1)
        try:
            yield need if spills else 0
        finally:
            with self._lock:
                self._count(need, -1)

    def _need(self, files: list[str]) -> tuple[int, bool]:
        """And whether its rows are so long that DuckDB puts them aside, to read them all back at the commit."""
        if sum(Path(file).stat().st_size for file in files) < WORTH_HOLDING:
            return 0, False
        described = [pq.read_metadata(file) for file in files]
        groups = [file.row_group(n) for file in described for n in range(file.num_row_groups)]
        sizes = [group.total_byte_size for group in groups]
        columns = max(file.num_columns for file in described)
        need = int(self._threads * (PER_THREAD + PER_COLUMN * columns + ROW_GROUP_COPIES * max(sizes)))
        return need, sum(sizes) * STORED_GROUP_ROWS > need * sum(group.num_rows for group in groups)

    def _count(self, need: int, change: int) -> None:
        self._loads += change * need
        self._others += change * (not need)
        self._adjust()

    def _adjust(self) -> None:
        limit = min(self._whole, self._before + self._loads) if self._loads and not self._others else self._whole
        if limit != self._now:
            with suppress(duckdb.Error):  # more is in use than that, or the database has failed
                self._cursor.execute(f"set memory_limit = '{limit} bytes'")
                self._now = limit

    def _ask(self, sql: str) -> tuple[Any, ...]:
        return self._cursor.execute(sql).fetchall()[0]
