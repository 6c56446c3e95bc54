"""Dates and times as people write them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.reading.findings import Fit, Readings, Seen

WAYS = ("dmy", "mdy", "ymd")
LOOKS = (
    r"(?:[A-Za-z]+,? )?(?:[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{1,4}"
    r"|[0-9]{1,2}[a-z.]{0,2}[- /][A-Za-z]{3,9}\.?[- /,]+[0-9]{2,4}"
    r"|[A-Za-z]{3,9}\.? [0-9]{1,2}[a-z]{0,2},? [0-9]{4})(?:[ T,]+[0-9]{1,2}:[0-9]{2}.{0,24})?"
)
ISO = (
    (pa.date32(), Seen.ZONELESS),
    (pa.timestamp("us"), Seen.ZONELESS | Seen.TIME),
    (pa.timestamp("us", "UTC"), Seen.ZONED | Seen.TIME),
)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {
    spelling: f"{number:02}"
    for number, name in enumerate(MONTHS, 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
# Two-digit years below this are in the 2000s, as in POSIX.
PIVOT = "69"

DAY, MONTH, NAME = "(?P<day>[0-9]{1,2})", "(?P<month>[0-9]{1,2})", r"(?P<month>[a-z]{3,9})\.?"
YEAR, LONG_YEAR, NTH = "(?P<year>[0-9]{4}|[0-9]{2})", "(?P<year>[0-9]{4})", r"(?:st|nd|rd|th|\.)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
CLOCK = (
    r"(?:[ t,]+(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,6})0*)?)?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
CERTAIN = (
    f"{LONG_YEAR}[-/.]{MONTH}[-/.]{DAY}",
    f"{DAY}{NTH}[- /]{NAME}[- /,]+{YEAR}",
    f"{NAME} {DAY}{NTH},? {LONG_YEAR}",
    f"{LONG_YEAR}(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}})",
)
# 1.2.24 is more likely a version than a date, so dots and a short year need two digits throughout.
SPELLINGS = {
    "dmy": (
        f"{DAY}[-/]{MONTH}[-/]{YEAR}",
        rf"{DAY}\. ?{MONTH}\. ?{LONG_YEAR}",
        r"(?P<day>[0-9]{2})\.(?P<month>[0-9]{2})\.(?P<year>[0-9]{2})",
    ),
    "mdy": (f"{MONTH}[-/]{DAY}[-/]{YEAR}",),
    "ymd": ("(?P<year>[0-9]{2})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})",),
}
# Tried only when that order was asked for.
RARE = {
    "dmy": (rf"{DAY}\.{MONTH}\.{YEAR}",),
    "mdy": (rf"{MONTH}\.{DAY}\.{YEAR}",),
    "ymd": (f"{YEAR}[-/.]{MONTH}[-/.]{DAY}",),
}


def read(cells: pa.Array, ways: Sequence[str]) -> Readings:
    if found := read_iso(cells):
        return dict.fromkeys(ways, found)
    # Dates repeat, so each is read once.
    coded = pc.utf8_lower(cells).dictionary_encode()
    readings = {}
    for way in ways:
        spellings = (*SPELLINGS[way], *CERTAIN, *(RARE[way] if len(ways) == 1 else ()))
        if _respell(coded.dictionary.slice(0, 64), spellings) and (found := _respell(coded.dictionary, spellings)):
            readings[way] = found[0], found[1].take(coded.indices)
    return readings


def read_iso(cells: pa.Array) -> tuple[Fit, pa.Array] | None:
    for arrow_type, seen in ISO:
        try:
            cells.slice(0, 16).cast(arrow_type)  # a cast that fails is slow to find out
            return Fit(seen), cells.cast(arrow_type)
        except pa.ArrowInvalid:
            continue
    return None


def _respell(cells: pa.Array, spellings: Sequence[str]) -> tuple[Fit, pa.Array] | None:
    """Rewrites each value as ISO 8601, for Arrow's strict parser."""
    iso, seen = pa.nulls(len(cells), pa.string()), Seen.NOTHING
    for spelling in spellings:
        found = pc.extract_regex(cells, f"^{WEEKDAY}{spelling}{CLOCK}$")
        if found.null_count < len(found):
            parts = dict(zip(found.type.names, found.flatten(), strict=True))
            iso = pc.coalesce(iso, _join(_date(parts), _clock(parts)))
            if pc.min(pc.binary_length(parts["year"])).as_py() == 2:
                seen = Seen.SHORT_YEAR
        if not iso.null_count:
            return (Fit(result[0].seen | seen), result[1]) if (result := read_iso(iso)) else None
    return None


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _date(parts: dict[str, pa.Array]) -> pa.Array:
    year = parts["year"]
    century = pc.if_else(pc.equal(pc.binary_length(year), 4), "", pc.if_else(pc.less(year, PIVOT), "20", "19"))
    month = pa.array(MONTH_NUMBERS.values()).take(pc.index_in(parts["month"], pa.array(MONTH_NUMBERS.keys())))
    return _join(century, year, "-", month, "-", pc.utf8_lpad(parts["day"], 2, "0"))


def _clock(parts: dict[str, pa.Array]) -> pa.Array:
    half, zone = parts["half"], parts["zone"]
    hour = pc.utf8_lpad(parts["hour"], 2, "0").cast(pa.int32())
    hour = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hour, 12)), 0, hour)
    hour = pc.add(hour, pc.if_else(pc.equal(half, "pm"), 12, 0))
    clock = _join(
        *(" ", pc.utf8_lpad(hour.cast(pa.string()), 2, "0"), ":", parts["minute"]),
        *(":", pc.utf8_lpad(parts["second"], 2, "0"), ".", pc.utf8_rpad(parts["fraction"], 6, "0")),
        pc.if_else(pc.ascii_is_alpha(zone), "Z", zone),
    )
    return pc.if_else(pc.equal(parts["hour"], ""), "", clock)
