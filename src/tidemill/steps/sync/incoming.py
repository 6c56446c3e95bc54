"""An extract as a destination's SQL sees it."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from tidemill.steps.sync.dialects import Dialect
from tidemill.steps.sync.extracts import open_extract
from tidemill.steps.sync.parquet import random_columns
from tidemill.steps.sync.types import plain
from tidemill.warehouse.protocol import Data, quote


class Incoming:
    def __init__(
        self, dialect: Dialect, files: Sequence[Path], *, name: str = "fetched_rows", columns: list[str] | None = None
    ) -> None:
        self._dialect, self._files, self._name = dialect, files, name
        self.rows = 0
        for path in files:
            with open_extract(path) as file:
                self.rows += file.metadata.num_rows
                schema, self.random = file.schema_arrow, random_columns(file.metadata)
        found = {field.name: field.type if field.type == pa.timestamp("ns") else plain(field.type) for field in schema}
        self.types: dict[str, pa.DataType] = {column: dialect.storable(found[column]) for column in columns or found}

    @property
    def data(self) -> Data:
        return {self._name: self._files}

    def select(self, target: dict[str, pa.DataType] | None = None) -> str:
        """Its rows with these columns and types. Names match in any case, and a column that it lacks is NULL."""
        own = {name.casefold(): name for name in self.types}
        columns = []
        for name, kind in (target or self.types).items():
            source = self.types.get(own.get(name.casefold(), ""), pa.null())
            value = f"cast({quote(own.get(name.casefold(), name))} as {self._dialect.name(source)})"
            columns.append(
                f"{value if source == kind != pa.null() else self._dialect.cast(value, source, kind)} as {quote(name)}"
            )
        return f"select {', '.join(columns)} from {self._name}"
