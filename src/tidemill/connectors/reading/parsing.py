"""Parses JSON records with Arrow, several times faster than in Python, wherever that is sure to be exact."""

from collections.abc import Callable
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from tidemill.connectors.reading import numbers, records
from tidemill.connectors.reading.findings import MAX_KEYS, Finding

# A fraction with more digits, or a smaller exponent, than a double keeps. Finding one in a string only costs time.
LONG_FRACTION = r"[:,\[\s]-?(?:{}|[0-9]{{16,}}[.eE]|[0-9.]+[eE]-[0-9]{{3}})".format(
    "|".join(rf"[0-9]{{{before}}}\.[0-9]{{{16 - before}}}" for before in range(1, 16))
)
LEAVES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), Decimal: pa.float64()}


class Parsed(NamedTuple):
    array: pa.Array
    # The same values as Python objects, for where the array will not do.
    values: Callable[[], list[Any]]


class Trial(NamedTuple):
    lines: bytes
    # They have no number that Arrow would round.
    safe: bool
    shape: pa.DataType
    batch: pa.RecordBatch | None


class Irregular(Exception):
    """The values have no one shape."""


class Parser:
    """Learns the records' shape from the first ones, and again whenever some do not fit it."""

    def __init__(self) -> None:
        self._shape = pa.null()
        self._regular = True

    def try_out(self, lines: bytes) -> Trial:
        """With the shape known so far. It learns nothing, so other threads can do it ahead."""
        shape = self._shape
        safe = self._regular and not pc.match_substring_regex(pa.array([lines]), LONG_FRACTION)[0].as_py()
        return Trial(lines, safe, shape, _read(lines, shape) if safe else None)

    def settle(self, trial: Trial, decoded: Callable[[], list[dict[str, Any]]]) -> pa.RecordBatch | None:
        """In the records' order. None if they must be read in Python."""
        if not (self._regular and trial.safe):
            return None
        batch = trial.batch if trial.shape is self._shape else _read(trial.lines, self._shape)
        if batch is None:
            try:
                self._shape = _shape(decoded(), self._shape)
                batch = _read(trial.lines, self._shape)
            except Irregular:
                pass
            self._regular = batch is not None
        return batch if batch is not None and all(map(_is_exact, batch.columns)) else None


def _read(lines: bytes, shape: pa.DataType) -> pa.RecordBatch | None:
    if shape == pa.null() or not shape.num_fields:
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(lines),
            arrow_json.ReadOptions(use_threads=False, block_size=len(lines) + 16),
            arrow_json.ParseOptions(pa.schema(_for_arrow(shape)), True, "error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table.combine_chunks().to_batches()[0]


def _shape(values: list[Any], known: pa.DataType, depth: int = 0) -> pa.DataType:
    kinds = set(map(type, values)) - {type(None)}
    fresh = known == pa.null()
    if not kinds:
        return known
    if depth > records.MAX_DEPTH:
        raise Irregular
    if kinds == {list} and (fresh or pa.types.is_list(known)):
        items = list(chain.from_iterable(filter(None, values)))
        return pa.list_(_shape(items, known if fresh else known.value_type, depth + 1))
    if kinds == {dict} and (fresh or pa.types.is_struct(known)):
        objects = list(filter(None, values))
        fields = {} if fresh else {field.name: field.type for field in known}
        if len(fields.keys() | (keys := records.keys_of(objects))) <= MAX_KEYS:
            for key, column in records.columns_of(objects, keys).items():
                fields[key] = _shape(column, fields.get(key, pa.null()), depth + 1)
            return pa.struct(fields)
    leaves = {LEAVES.get(kind) for kind in kinds} | (set() if fresh else {known})
    if leaves == {pa.int64(), pa.float64()}:
        return pa.float64()
    if len(leaves) > 1 or None in leaves:
        raise Irregular
    return leaves.pop()


def _for_arrow(shape: pa.DataType) -> pa.DataType:
    """A field without values yet is read as text: Arrow miscounts lists of nulls."""
    if pa.types.is_struct(shape):
        return pa.struct({field.name: _for_arrow(field.type) for field in shape})
    if pa.types.is_list(shape):
        return pa.list_(_for_arrow(shape.value_type))
    return pa.string() if shape == pa.null() else shape


def _is_exact(array: pa.Array) -> bool:
    """Whether no long integer has been read as a double."""
    if pa.types.is_struct(array.type):
        return all(map(_is_exact, array.flatten()))
    if pa.types.is_list(array.type):
        return _is_exact(array.values)
    return not pa.types.is_floating(array.type) or (pc.max(pc.abs(array)).as_py() or 0) < 10**numbers.DOUBLE_DIGITS


def survey(array: pa.Array) -> tuple[Finding, pa.Array]:
    """As `records.survey` does for Python values."""
    kind = array.type
    if array.null_count == len(array):
        return Finding(), pa.nulls(len(array))
    if pa.types.is_struct(kind):
        parts = dict(zip(kind.names, map(survey, array.flatten()), strict=True))
        return records.of_fields(parts, array.is_null())
    if pa.types.is_list(kind):
        return records.of_items(survey(array.values), array.offsets, array.is_null())
    if pa.types.is_boolean(kind):
        return Finding("boolean"), array
    if pa.types.is_integer(kind):
        return records.of_integers(array)
    # A double prints as the short number that it was parsed from.
    return records.of_numbers(array.cast(pa.string())) if pa.types.is_floating(kind) else records.of_strings(array)
