"""What is the same on every engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any

import pyarrow as pa

from tidemill.warehouse.protocol import Data, Parameters, Table


class SqlWarehouse(ABC):
    dialect: str

    def __init__(self) -> None:
        self._read_limit: timedelta | None = None
        self._in_transaction = False

    def read(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> pa.RecordBatchReader:
        return self._read(sql, parameters, data)

    def script(self, sql: str, parameters: Parameters | None = None) -> int | None:
        with self.transaction():
            counts = [count for count in self._script(sql, parameters) if count is not None]
        return sum(counts) if counts else None

    def execute(self, sql: str, parameters: Parameters | None = None, *, data: Data | None = None) -> int:
        return sum(filter(None, self._execute(sql, parameters, data)))

    @contextmanager
    def transaction(self, *tables: Table) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            self._begin(tables, sorted({table.schema for table in tables}))
            yield
            self._commit()
        except BaseException:
            self._rollback()
            raise
        finally:
            self._in_transaction = False

    def publish(self, table: Table) -> None:
        pass

    def limit_reads(self, time: timedelta) -> None:
        self._read_limit = time
