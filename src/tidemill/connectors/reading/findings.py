"""What has been learnt about a column. Findings from separate chunks add up to that of the whole."""

from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Literal

import pyarrow as pa

Family = Literal["empty", "number", "date", "boolean", "text", "object", "list"]
# An object with more keys than this is a map, whose keys are data, and is kept as JSON text.
MAX_KEYS = 500


class Seen(Flag):
    NOTHING = 0
    # 007
    ZEROS = auto()
    # +49 or 12E3, which are numbers only in the company of a FRACTION or a NEGATIVE.
    CODE = auto()
    # $5, which is a number only if the user says so: the sign may be all that tells dollars from euros.
    MONEY = auto()
    FRACTION = auto()
    NEGATIVE = auto()
    BEYOND_INTEGER = auto()
    BEYOND_DOUBLE = auto()
    TIME = auto()
    ZONED = auto()
    ZONELESS = auto()
    SHORT_YEAR = auto()


@dataclass(frozen=True)
class Fit:
    """What one way of reading a column needs of its type."""

    seen: Seen = Seen.NOTHING
    # Before and after the decimal mark.
    digits: int = 0
    scale: int = 0

    def __add__(self, other: Fit) -> Fit:
        return Fit(self.seen | other.seen, max(self.digits, other.digits), max(self.scale, other.scale))


# For each way (a decimal mark, or an order of day and month) that fits every value: its fit, and the values.
Readings = dict[str, tuple[Fit, pa.Array]]


@dataclass(frozen=True)
class Finding:
    family: Family = "empty"
    ways: dict[str, Fit] = field(default_factory=dict)
    # In an empty column, a word such as NA, or in JSON "".
    example: str | None = None
    # A value that the ways read differently.
    doubt: str | None = None
    # The value that keeps a column of numbers or dates from being one.
    odd: str | None = None
    # An object's keys, or a list's one "item".
    children: dict[str, Finding] = field(default_factory=dict)

    def __add__(self, other: Finding) -> Finding:
        if self.family == "empty":
            return other if other.family != "empty" or other.example is not None else self
        if other.family == "empty":
            return self
        ways = {way: fit + other.ways[way] for way, fit in self.ways.items() if way in other.ways}
        if self.family != other.family or (self.ways and not ways):
            odd = self.odd if self.family == "text" else other.odd or other.example
            return Finding("text", example=self.example, odd=odd)
        children = self.children | {
            key: self.children.get(key, Finding()) + child for key, child in other.children.items()
        }
        if len(children) > MAX_KEYS:
            return Finding("text")
        return replace(self, ways=ways, doubt=self.doubt or other.doubt, odd=self.odd or other.odd, children=children)
