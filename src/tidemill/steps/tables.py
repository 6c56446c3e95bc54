"""The warehouse as a Python step's function sees it."""

from typing import Any

import pyarrow as pa

from tidemill.core.errors import BadInput
from tidemill.warehouse.protocol import Parameters, Table, Warehouse


class Tables:
    def __init__(self, warehouse: Warehouse, parameters: Parameters) -> None:
        self._warehouse = warehouse
        self._parameters = parameters

    def arrow(self, sql: str, parameters: Parameters | None = None) -> pa.Table:
        """The result of a SELECT, in which `$name` stands for a parameter."""
        return self._warehouse.read(sql, {**self._parameters, **(parameters or {})}).read_all()

    def query(self, sql: str, parameters: Parameters | None = None) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.arrow(sql, parameters).to_pylist()
        return rows

    def execute(self, sql: str, parameters: Parameters | None = None) -> int | None:
        """Runs statements in one transaction, and returns how many rows they changed."""
        return self._warehouse.script(sql, {**self._parameters, **(parameters or {})})

    def write(self, name: str, rows: Any) -> None:
        """Replaces a table with a list of dicts, or with anything that `pyarrow.table` takes."""
        schema, _, table = name.rpartition(".")
        if not schema:
            raise BadInput(f"Name the table with its schema, as in main.{name}.")
        if isinstance(rows, list) and not rows:
            raise BadInput(f"An empty list has no columns. To empty the table, execute `delete from {name}`.")
        # As one array, so that a key which the first row lacks is still a column.
        data = pa.Table.from_struct_array(pa.array(rows)) if isinstance(rows, list) else pa.table(rows)
        target = Table(schema, table)
        named = self._warehouse.spelling.table(target)
        with self._warehouse.transaction(target):
            self._warehouse.execute(f"DROP TABLE IF EXISTS {named}")
            self._warehouse.execute(f"CREATE TABLE {named} AS SELECT * FROM new_rows", data={"new_rows": data})
            self._warehouse.publish(target)
