"""Surveys a column of text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.reading import dates, numbers
from tidemill.connectors.reading.findings import Family, Finding, Fit, Readings

# These mean "no value" among numbers, dates and booleans. Among text, NA is Namibia.
NULLS = ("", "na", "n/a", "#n/a", "n.a.", "null", "(null)", "none", "nan", "\\n", "-", "–", "—", "--")
TRUE, FALSE = ("true", "yes", "y", "t", "1"), ("false", "no", "n", "f", "0")


@dataclass(frozen=True)
class Rule:
    """What is known about a column before its values are seen."""

    family: Family | None = None
    decimal: str | None = None
    dates: str | None = None
    # Replaces NULLS, and holds for text too.
    nulls: tuple[str, ...] | None = None


def _booleans(cells: pa.Array, ways: Sequence[str]) -> Readings:
    lowered = pc.ascii_lower(cells)
    count = None if ways == ["declared"] else 1
    index = pc.index_in(lowered, pa.array(TRUE[:count] + FALSE[:count]))
    return {"": (Fit(), pc.less(index, len(TRUE[:count])))} if index.null_count == cells.null_count else {}


class Reader(NamedTuple):
    looks: str
    read: Callable[[pa.Array, Sequence[str]], Readings]
    ways: Callable[[Rule], Sequence[str]]


READERS: dict[Family, Reader] = {
    "date": Reader(dates.LOOKS, dates.read, lambda rule: [rule.dates] if rule.dates else dates.WAYS),
    "number": Reader(numbers.LOOKS, numbers.read, lambda rule: [rule.decimal] if rule.decimal else numbers.WAYS),
    "boolean": Reader("(?i:true|false)", _booleans, lambda rule: ["declared"] if rule.family else []),
}


def survey(cells: pa.Array, rule: Rule) -> tuple[Finding, pa.Array]:
    """The values are read in the first way that fits."""
    if rule.nulls:
        cells = _without(cells, pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(rule.nulls)))
    if rule.family == "text":
        return Finding("text"), cells
    head = _tidy(cells.slice(0, 64), rule).drop_null() or _tidy(cells, rule).drop_null()
    if not head:
        words = pc.utf8_trim_whitespace(cells)
        example = pc.max(words).as_py() or None
        return Finding(example=example), pa.nulls(len(cells))
    sample = head.slice(0, 5).to_pylist()
    odd = None
    for family, reader in READERS.items():
        if family == rule.family or (not rule.family and any(re.fullmatch(reader.looks, text) for text in sample)):
            ways = reader.ways(rule)
            if readings := reader.read(cells, ways) or reader.read(tidy := _tidy(cells, rule), ways):
                return found(family, readings, cells, sample[0])
            odd = odd or _odd_one(tidy.drop_null(), reader, rule)
    return Finding("text", example=sample[0], odd=odd), cells


def found(family: Family, readings: Readings, cells: pa.Array, example: str) -> tuple[Finding, pa.Array]:
    (_, values), *others = readings.values()
    doubt = None
    for _, other in others:
        if other is not values and not doubt:
            differ = cells.filter(pc.not_equal(values.cast(pa.string()), other.cast(pa.string())))
            doubt = max(differ.slice(0, 64).to_pylist(), key=len, default=None)
    return Finding(family, {way: fit for way, (fit, _) in readings.items()}, example, doubt), values


def _without(cells: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted, pa.scalar(None, pa.string()), cells)


def _tidy(cells: pa.Array, rule: Rule) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return _without(trimmed, pc.is_in(pc.ascii_lower(trimmed), pa.array(NULLS if rule.nulls is None else [""])))


def _odd_one(cells: pa.Array, reader: Reader, rule: Rule) -> str | None:
    """The first value that does not fit with those before it, if the column was plainly meant to have a type."""
    if not rule.family:
        unlike = cells.filter(pc.invert(pc.match_substring_regex(cells, f"^(?:{reader.looks})$")))
        if len(unlike) > max(len(cells) // 10, len(cells) > 2):
            return None
    ways = reader.ways(rule)
    first = bisect_left(range(1, len(cells)), True, key=lambda count: not reader.read(cells.slice(0, count), ways))
    # Versions and IP addresses only look like numbers: not even the first fits.
    if first == 0 and not rule.family and not reader.read(cells.slice(1, 8) or cells, ways):
        return None
    return str(cells[first].as_py())
