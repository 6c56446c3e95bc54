"""PostgreSQL's types, and which of them stands for each of Arrow's."""

from typing import NamedTuple

import pyarrow as pa

from tidemill.warehouse.protocol import TYPE

# From 1970 to 2000, where PostgreSQL counts from.
EPOCH_DAYS = 10_957
EPOCH_MICROS = EPOCH_DAYS * 86_400_000_000


class Type(NamedTuple):
    name: str
    oid: int
    array_oid: int
    size: int
    category: str
    # As SQL spells it, if not by its name.
    words: str = ""
    # DuckDB's types that leave as this one.
    duckdb: tuple[str, ...] = ()


TYPES = {
    each.name: each
    for each in (
        Type("bool", 16, 1000, 1, "B", "boolean", ("BOOLEAN",)),
        Type("bytea", 17, 1001, -1, "U", "", ("BLOB",)),
        Type("name", 19, 1003, 64, "S"),
        Type("int8", 20, 1016, 8, "N", "bigint", ("BIGINT", "UINTEGER")),
        Type("int2", 21, 1005, 2, "N", "smallint", ("SMALLINT", "TINYINT", "UTINYINT")),
        Type("int4", 23, 1007, 4, "N", "integer", ("INTEGER", "USMALLINT")),
        Type("text", 25, 1009, -1, "S"),
        Type("oid", 26, 1028, 4, "N"),
        Type("json", 114, 199, -1, "U", "", ("JSON",)),
        Type("float4", 700, 1021, 4, "N", "real", ("FLOAT",)),
        Type("float8", 701, 1022, 8, "N", "double precision", ("DOUBLE",)),
        Type("bpchar", 1042, 1014, -1, "S", "character"),
        Type("varchar", 1043, 1015, -1, "S", "character varying"),
        Type("date", 1082, 1182, 4, "D", "", ("DATE",)),
        Type("time", 1083, 1183, 8, "D", "time without time zone", ("TIME",)),
        Type(
            "timestamp", 1114, 1115, 8, "D", "timestamp without time zone", ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS")
        ),
        Type("timestamptz", 1184, 1185, 8, "D", "timestamp with time zone", ("TIMESTAMP WITH TIME ZONE",)),
        Type("interval", 1186, 1187, 16, "T", "", ("INTERVAL",)),
        Type("numeric", 1700, 1231, -1, "N", "", ("DECIMAL", "HUGEINT", "UBIGINT", "UHUGEINT", "BIGNUM")),
        Type("uuid", 2950, 2951, 16, "U", "", ("UUID",)),
        Type("jsonb", 3802, 3807, -1, "U"),
    )
}
BY_OID = {each.oid: each for each in TYPES.values()}
BY_ARRAY_OID = {each.array_oid: each for each in TYPES.values()}
PLAIN = {
    **{pa.bool_(): "bool", pa.float32(): "float4", pa.float64(): "float8", pa.date32(): "date"},
    **{pa.int8(): "int2", pa.uint8(): "int2", pa.int16(): "int2", pa.uint16(): "int4", pa.int32(): "int4"},
    **{pa.uint32(): "int8", pa.int64(): "int8", pa.uint64(): "numeric", pa.time64("us"): "time"},
    **{pa.binary(): "bytea", pa.large_binary(): "bytea", pa.month_day_nano_interval(): "interval"},
}
# By the engine's name for a type that Arrow carries as text or bytes.
NAMED = {"uuid": "uuid", "json": "json", "jsonb": "json", "uhugeint": "numeric", "bignum": "numeric"}


class Column(NamedTuple):
    name: str
    type: Type
    is_array: bool = False
    modifier: int = -1

    @property
    def oid(self) -> int:
        return self.type.array_oid if self.is_array else self.type.oid


def column_of(field: pa.Field) -> Column:
    kind, engine = field.type, (field.metadata or {}).get(TYPE, b"").decode().lower()
    if (pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)) and not pa.types.is_nested(kind.value_type):
        return Column(field.name, _scalar(kind.value_type, engine.partition("[")[0].removeprefix("_")), is_array=True)
    sized = pa.types.is_decimal(kind) and engine != "hugeint"
    return Column(field.name, _scalar(kind, engine), modifier=(kind.precision << 16 | kind.scale) + 4 if sized else -1)


def _scalar(kind: pa.DataType, engine: str) -> Type:
    if engine in NAMED:
        return TYPES[NAMED[engine]]
    if pa.types.is_decimal(kind) or engine == "numeric":
        return TYPES["numeric"]
    # PostgreSQL's clients would cut nanoseconds off, so those stay text.
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return TYPES["timestamptz" if kind.tz else "timestamp"]
    if pa.types.is_nested(kind) or kind == pa.json_():
        return TYPES["json"]
    return TYPES["text" if isinstance(kind, pa.BaseExtensionType) else PLAIN.get(kind, "text")]
