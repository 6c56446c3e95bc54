"""What differs between the engines that tables are loaded into."""

import re
from collections.abc import Sequence
from typing import ClassVar

import pyarrow as pa
from pyarrow import types as kinds
lazy import duckdb

from tidemill.core.errors import TidemillError
from tidemill.steps.sync.types import JSON, TEXT, UUID, ZONED
from tidemill.warehouse.protocol import Table, Warehouse, literal, quote

ARRAY_ITEMS = (TEXT, pa.binary(), pa.bool_(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64())


class Dialect:
    # As the engine reports them.
    names: ClassVar[dict[pa.DataType, str]]
    aliases: ClassVar[dict[str, pa.DataType]]
    decimal: ClassVar[str]
    # Compares the results of `identity`.
    same: ClassVar[str]
    # It rewrites rows faster than it updates them.
    columnar: ClassVar[bool]
    longest_name: ClassVar[int]

    def storable(self, kind: pa.DataType) -> pa.DataType:
        """The type in which it keeps these values."""
        return kind

    def name(self, kind: pa.DataType) -> str:
        if kinds.is_decimal(kind):
            return f"{self.decimal}({kind.precision},{kind.scale})"
        if kinds.is_list(kind):
            return f"{self.name(kind.value_type)}[]"
        if kinds.is_struct(kind):
            return f"STRUCT({', '.join(f'{quote(field.name)} {self.name(field.type)}' for field in kind)})"
        if kinds.is_map(kind):
            return f"MAP({self.name(kind.key_type)}, {self.name(kind.item_type)})"
        return self.names[TEXT if kinds.is_null(kind) else kind]

    def parse(self, name: str) -> pa.DataType | None:
        """None for a type that no sync makes."""
        if name.endswith("[]"):
            item = self.parse(name[:-2])
            return None if item is None else pa.list_(item)
        if found := re.fullmatch(rf"{self.decimal}\(([12]?\d|3[0-8]), ?(\d+)\)", name):
            return pa.decimal128(int(found[1]), int(found[2]))
        known = {spelling: kind for kind, spelling in self.names.items()} | self.aliases
        return known.get(re.sub(r"(?<=varying)\(\d+\)", "", name))

    def cast(self, column: str, source: pa.DataType, target: pa.DataType) -> str:
        if target == JSON and source not in (JSON, pa.null()):
            return f"to_json({column})"
        return f"cast({'null' if kinds.is_null(source) else column} as {self.name(target)})"

    def identity(self, columns: Sequence[str]) -> str:
        """One value that is the same for two rows only if all these columns are, NULLs included."""
        raise NotImplementedError

    def is_pinned(self, warehouse: Warehouse, table: Table) -> bool:
        """Whether views keep its columns from being retyped or dropped in place."""
        return False


class DuckDB(Dialect):
    names: ClassVar = {
        pa.bool_(): "BOOLEAN",
        pa.int16(): "SMALLINT",
        pa.int32(): "INTEGER",
        pa.int64(): "BIGINT",
        pa.float32(): "FLOAT",
        pa.float64(): "DOUBLE",
        TEXT: "VARCHAR",
        pa.binary(): "BLOB",
        pa.date32(): "DATE",
        pa.time64("us"): "TIME",
        pa.timestamp("us"): "TIMESTAMP",
        pa.timestamp("ns"): "TIMESTAMP_NS",
        ZONED: "TIMESTAMP WITH TIME ZONE",
        JSON: "JSON",
        UUID: "UUID",
    }
    aliases: ClassVar = {"HUGEINT": pa.decimal128(38, 0)}
    decimal = "DECIMAL"
    same = "is not distinct from"
    columnar = True
    longest_name = 10_000

    def parse(self, name: str) -> pa.DataType | None:
        if not name.endswith(")") or not name.startswith(("STRUCT(", "MAP(")):
            return super().parse(name)
        fields = {field: self.parse(str(kind)) for field, kind in duckdb.sqltype(name).children}
        if any(kind is None for kind in fields.values()):
            return None
        return pa.struct(fields) if name.startswith("STRUCT") else pa.map_(*fields.values())

    def identity(self, columns: Sequence[str]) -> str:
        return f"row({', '.join(columns)})"


class Postgres(Dialect):
    names: ClassVar = {
        pa.bool_(): "boolean",
        pa.int16(): "smallint",
        pa.int32(): "integer",
        pa.int64(): "bigint",
        pa.float32(): "real",
        pa.float64(): "double precision",
        TEXT: "text",
        pa.binary(): "bytea",
        pa.date32(): "date",
        pa.time64("us"): "time without time zone",
        pa.timestamp("us"): "timestamp without time zone",
        ZONED: "timestamp with time zone",
        JSON: "json",
        UUID: "uuid",
    }
    aliases: ClassVar = {"character varying": TEXT, "jsonb": JSON}
    decimal = "numeric"
    same = "="
    columnar = False
    longest_name = 63

    def storable(self, kind: pa.DataType) -> pa.DataType:
        if kinds.is_list(kind) and kind.value_type in ARRAY_ITEMS:
            return kind
        # The session refuses a time that it would have to round.
        return JSON if kinds.is_nested(kind) else pa.timestamp("us") if kind == pa.timestamp("ns") else kind

    def identity(self, columns: Sequence[str]) -> str:
        # IS NOT DISTINCT FROM would rule out a hash join, and json has no equality.
        return f"cast(row({', '.join(columns)}) as text)"

    def is_pinned(self, warehouse: Warehouse, table: Table) -> bool:
        views = f"classid = 'pg_rewrite'::regclass and refobjid = to_regclass({literal(table.sql)})"
        return bool(warehouse.query(f"select 1 from pg_depend where {views} limit 1").num_rows)


DIALECTS: dict[str, Dialect] = {"duckdb": DuckDB(), "postgres": Postgres()}


def dialect_of(warehouse: Warehouse) -> Dialect:
    if warehouse.dialect not in DIALECTS:
        raise TidemillError(f"A sync cannot load tables into {warehouse.dialect}. Use the warehouse or PostgreSQL.")
    return DIALECTS[warehouse.dialect]
