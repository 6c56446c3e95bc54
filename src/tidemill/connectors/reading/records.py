"""Surveys JSON values column by column. Objects become structs and arrays lists, so they stay queryable."""

from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate, chain, repeat
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.reading import cells, dates, numbers
from tidemill.connectors.reading.findings import MAX_KEYS, Finding
from tidemill.core.errors import TidemillError

MAX_DEPTH = 32

# No number passes through a float.
decoder = msgspec.json.Decoder(float_hook=Decimal)
encoder = msgspec.json.Encoder(decimal_format="number")


def as_object(record: Any) -> dict[str, Any]:
    """A record that is no object becomes the column `value`."""
    value = decoder.decode(record) if isinstance(record, msgspec.Raw) else record
    return value if isinstance(value, dict) else {"value": value}


def columns_of(records: list[dict[str, Any]], keys: list[str]) -> dict[str, list[Any]]:
    return {key: list(map(dict.get, records, repeat(key))) for key in keys}


def keys_of(records: list[dict[str, Any]]) -> list[str]:
    first = records[0].keys() if records else ()
    if len(set().union(*records)) == len(first):
        return list(first)
    return list(dict.fromkeys(chain.from_iterable(records)))


def as_text(values: list[Any]) -> pa.Array:
    """Strings as they are, and all else as JSON."""
    texts = [value if value is None or type(value) is str else encoder.encode(value) for value in values]
    return pa.array(texts, pa.string())


def without(values: list[Any], nulls: Collection[str]) -> list[Any]:
    return [None if type(value) in (str, int, Decimal) and str(value).strip() in nulls else value for value in values]


def survey(values: list[Any], final: pa.DataType | None = None, depth: int = 0) -> tuple[Finding, pa.Array]:
    """`final` is the type of the whole column, once that is known. It says which parts are text."""
    if depth > MAX_DEPTH:
        raise TidemillError(f"its values are nested over {MAX_DEPTH} levels deep. Set its type to text under 'types'.")
    kinds = set(map(type, values))
    gaps = NoneType in kinds
    kinds.discard(NoneType)
    if not kinds:
        return Finding(), pa.nulls(len(values))
    if final == pa.string():
        return Finding("text"), as_text(values)
    if kinds == {str}:
        return of_strings(pa.array(values, pa.string()))
    if kinds == {bool}:
        return Finding("boolean"), pa.array(values, pa.bool_())
    if kinds == {int}:
        with suppress(OverflowError):
            return of_integers(pa.array(values, pa.int64()))
    if kinds <= {int, Decimal}:
        return of_numbers(pa.array([None if value is None else str(value) for value in values], pa.string()))
    if kinds == {dict} or kinds == {list}:
        missing = pa.array([value is None for value in values]) if gaps else pa.repeat(False, len(values))
        nothing = kinds.copy().pop()()
        filled = [nothing if value is None else value for value in values] if gaps else values
        if kinds == {list}:
            items = survey(list(chain.from_iterable(filled)), final and final.value_type, depth + 1)
            return of_items(items, pa.array(accumulate(map(len, filled), initial=0), pa.int32()), missing)
        if len(keys := keys_of(filled)) <= MAX_KEYS:
            parts = {
                key: survey(column, final and final.field(key).type, depth + 1)
                for key, column in columns_of(filled, keys).items()
            }
            return of_fields(parts, missing)
    words = [value for value in values if type(value) is str]
    if words and not any(words):
        return survey([None if value == "" else value for value in values], final, depth)
    # Such as "n/a" among numbers.
    return Finding("text", odd=words[0] if 0 < 2 * len(words) < len(values) else None), as_text(values)


def of_strings(texts: pa.Array) -> tuple[Finding, pa.Array]:
    """JSON has numbers of its own, so "42" is text. It has no dates, so ISO 8601 ones are read as such."""
    blank = pc.equal(texts, "")
    if pc.all(blank).as_py():
        return Finding(example=""), texts
    if iso := dates.read_iso(pc.if_else(blank, None, texts) if pc.any(blank).as_py() else texts):
        return Finding("date", dict.fromkeys(dates.WAYS, iso[0])), iso[1]
    return Finding("text"), texts


def of_integers(whole: pa.Array) -> tuple[Finding, pa.Array]:
    return Finding("number", {".": numbers.of_integers(whole)}), whole


def of_numbers(texts: pa.Array) -> tuple[Finding, pa.Array]:
    readings = numbers.read(texts, ".")
    return cells.found("number", readings, texts, "") if readings else (Finding("text"), texts)


def of_items(items: tuple[Finding, pa.Array], offsets: pa.Array, missing: pa.Array) -> tuple[Finding, pa.Array]:
    return Finding("list", children={"item": items[0]}), pa.ListArray.from_arrays(offsets, items[1], mask=missing)


def of_fields(parts: dict[str, tuple[Finding, pa.Array]], missing: pa.Array) -> tuple[Finding, pa.Array]:
    finding = Finding("object", children={key: part[0] for key, part in parts.items()})
    if not parts:
        return finding, pc.if_else(missing, None, pa.scalar({}, pa.struct([])))
    return finding, pa.StructArray.from_arrays([part[1] for part in parts.values()], list(parts), mask=missing)
