"""Some rows of data, as the `sample` macro of ui.html shows them."""

import re
from dataclasses import dataclass

import msgspec
lazy import pyarrow as pa
lazy from pyarrow import types

lazy from tidemill.warehouse.json import json_array

# Each with how Arrow's names for it begin.
TYPE_NAMES = {
    "text": "(large_)?string",
    "integer": r"u?int\d",
    "double": "(half)?float|double",
    "boolean": "bool",
    "date": "date",
    "time": "time",
    "interval": "month_day|duration",
    "list": "(large_|fixed_size_)?list",
    "struct": "struct",
    "json": "extension<arrow.json",
    "uuid": "extension<arrow.uuid",
}


@dataclass
class Sample:
    # The name and type of each.
    columns: list[tuple[str, str]]
    rows: list[list[str | None]]

    @property
    def numeric(self) -> list[bool]:
        return [kind.partition("(")[0] in ("integer", "double", "decimal") for _, kind in self.columns]


def sample_of(table: pa.Table) -> Sample:
    # By position, since a query may give two columns one name.
    numbered = table.rename_columns([str(index) for index in range(table.num_columns)])
    return Sample([(field.name, _type_name(field.type)) for field in table.schema], _cells(numbered))


def _type_name(kind: pa.DataType) -> str:
    """In the words of a table's `types`, not Arrow's."""
    if types.is_dictionary(kind):
        return _type_name(kind.value_type)
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    return next((name for name, pattern in TYPE_NAMES.items() if re.match(pattern, str(kind))), str(kind))


def _cells(table: pa.Table) -> list[list[str | None]]:
    """As the API writes them, so with every digit."""
    rows = msgspec.json.decode(b"".join(json_array(table.to_batches())), type=list[dict[str, msgspec.Raw]])
    return [[cell(bytes(value)) for value in row.values()] for row in rows]


def cell(value: bytes) -> str | None:
    """From its JSON."""
    return None if value == b"null" else msgspec.json.decode(value, type=str) if value[:1] == b'"' else value.decode()


def select_all(model: str) -> str:
    return "select * from " + ".".join(part if part.isidentifier() else f'"{part}"' for part in model.split("."))
