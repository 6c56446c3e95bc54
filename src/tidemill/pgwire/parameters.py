"""A client's parameters as SQL literals, so that every engine takes them and a model run records them."""

import re
import struct
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from tidemill.pgwire.messages import Body, Refused, decoded
from tidemill.pgwire.rows import NEGATIVE, NOT_FINITE
from tidemill.pgwire.types import BY_ARRAY_OID, BY_OID, Type
from tidemill.warehouse.protocol import literal

EPOCH = datetime(2000, 1, 1)
# The engine makes these into whatever they are compared with.
TEXTS = ("text", "varchar", "bpchar", "name")
MAX_DIGITS = 38
# How JDBC sends a date, with no type. DuckDB cannot read it.
ZONED_DAY = re.compile(r"(\d{4}-\d\d-\d\d) [+-]\d\d(:\d\d)?")
ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*+)"|([^,{}"]*[^,{}"\s]))\s*(?:,|$)', re.DOTALL)


def as_literal(value: bytes | None, oid: int, binary: bool, dialect: str) -> str:
    kind = BY_OID.get(oid) or BY_ARRAY_OID.get(oid)
    if binary and kind is None and value is not None and oid:
        raise Refused("0A000", f"Send parameters of type {oid} as text.")
    try:
        if value is None:
            return _null(kind, oid, dialect)
        if kind is None or oid == kind.oid:
            return _literal(_unpacked(value, kind) if binary and kind else decoded(value), kind, dialect)
        items = _packed_items(Body(value), kind) if binary else _items(decoded(value))
        listed = ", ".join("null" if item is None else _literal(item, kind, dialect) for item in items)
        return f"(array[{listed}])" if items or dialect == "duckdb" else "'{}'"
    except ValueError, ArithmeticError, struct.error:
        raise Refused("22P02", f"A parameter is not a valid {kind.name if kind else 'value'}.") from None


def _null(kind: Type | None, oid: int, dialect: str) -> str:
    """With the type that a value would have, since a statement is described before it has any."""
    if kind is None or (kind.name in TEXTS and oid == kind.oid):
        return "null"
    name = "json" if kind.name == "jsonb" and dialect == "duckdb" else "text" if kind.name == "name" else kind.name
    return f"(null::{name}{'' if oid == kind.oid else '[]'})"


def _literal(text: str, kind: Type | None, dialect: str) -> str:
    if "\0" in text:
        raise Refused("22021", "A parameter holds the character NUL, which text cannot.")
    if kind is None and dialect == "duckdb" and (day := ZONED_DAY.fullmatch(text)):
        return literal(day[1])
    if kind is None or kind.name in TEXTS:
        return literal(text)
    name = kind.name
    if dialect == "duckdb":
        if name == "bytea":
            if not text.startswith("\\x"):
                raise ValueError
            return f"from_hex('{bytes.fromhex(text[2:]).hex()}')"
        name = _sized(Decimal(text)) if name == "numeric" else {"jsonb": "json"}.get(name, name)
    return f"({literal(text)}::{name})"


def _sized(number: Decimal) -> str:
    """DuckDB's plain NUMERIC would round to three decimals."""
    _, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return "double"
    scale = max(-exponent, 0)
    if (precision := max(len(digits) + exponent, 0) + scale) > MAX_DIGITS:
        raise Refused("22003", f"A numeric parameter has over {MAX_DIGITS} digits, which the warehouse cannot hold.")
    return f"decimal({max(precision, 1)}, {scale})"


def _unpacked(data: bytes, kind: Type) -> str:
    """The text format of a value in the binary one."""
    if kind.size > 0 and kind.name != "name" and len(data) != kind.size:
        raise ValueError
    number = int.from_bytes(data[:8], signed=kind.name != "oid")
    match kind.name:
        case "bool" | "int2" | "int4" | "int8" | "oid":
            return str(number)
        case "float4" | "float8":
            return repr(struct.unpack("!f" if len(data) == 4 else "!d", data)[0])
        case "bytea":
            return f"\\x{data.hex()}"
        case "uuid":
            return str(UUID(bytes=data))
        case "date" | "timestamp" | "timestamptz" if abs(number) >= 2 ** (8 * len(data) - 1) - 1:
            return "infinity" if number > 0 else "-infinity"
        case "date":
            return str(date(2000, 1, 1) + timedelta(days=number))
        case "timestamp" | "timestamptz":
            return str(EPOCH + timedelta(microseconds=number)) + ("+00" if kind.name == "timestamptz" else "")
        case "time":
            return "24:00:00" if number == 86_400_000_000 else str((EPOCH + timedelta(microseconds=number)).time())
        case "interval":
            return "{2} months {1} days {0} microseconds".format(*struct.unpack("!qii", data))
        case "numeric":
            return _numeric(data)
    return decoded(data[1:] if kind.name == "jsonb" else data)


def _numeric(data: bytes) -> str:
    count, weight, sign, scale = struct.unpack("!HhHH", data[:8])
    if special := [text for text, mark in NOT_FINITE.items() if mark == sign]:
        return special[0]
    digits = "".join(f"{group:04}" for group in struct.unpack(f"!{count}H", data[8:])) or "0"
    number = Decimal(f"{'-' if sign == NEGATIVE else ''}{digits}e{4 * (weight + 1 - count)}")
    return f"{number:.{scale}f}"


def _packed_items(body: Body, kind: Type) -> list[str | None]:
    dimensions, _, _ = body.long(), body.long(), body.long()
    if dimensions > 1:
        raise Refused("0A000", "An array parameter may have only one dimension.")
    count = (body.long(), body.long())[0] if dimensions else 0
    return [None if (item := body.value()) is None else _unpacked(item, kind) for _ in range(count)]


def _items(text: str) -> list[str | None]:
    if not (text.startswith("{") and text.endswith("}")):
        raise ValueError
    items: list[str | None] = []
    at = 1
    while at < len(text) - 1:
        if not (found := ITEM.match(text, at, len(text) - 1)):
            raise Refused("22P02", "Write an array parameter in one dimension, like {1,2}.")
        quoted, bare = found.groups()
        items.append(re.sub(r"(?s)\\(.)", r"\1", quoted) if bare is None else None if bare.upper() == "NULL" else bare)
        at = found.end()
    return items
