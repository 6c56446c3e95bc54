"""Numbers as people write them."""

import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.reading.findings import Fit, Readings, Seen
from tidemill.spec.reading import MAX_DIGITS

WAYS = (".", ",")
MONEY = "[ \xa0]?[$€£¥₹][ \xa0]?"
LOOKS = f"[-+−(]?(?:{MONEY}-?)?[.,]?[0-9][0-9.,'’ \xa0\u202f]*(?:[eE][-+]?[0-9]+)?(?:{MONEY})?[-)]?"
# IP addresses and phone numbers can pass for numbers in groups of three.
ADDRESSES = r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}[0-9]{3}|[0-9]{3} [0-9]{3} [0-9]{3}"
# A double tells apart all numbers of this many digits.
DOUBLE_DIGITS = 15


def _plain(mark: str) -> str:
    return f"-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+)?"


def _dressed(mark: str) -> str:
    other = "," if mark == "." else "."
    grouped = [f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+" for gap in (f"[{other}]", "['’]", "[ \xa0\u202f]")]
    lakhs = ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if mark == "." else []
    whole = "|".join(["[0-9]+", *grouped, *lakhs])
    size = f"(?:(?:{whole})(?:[{mark}][0-9]+)?|[{mark}][0-9]+)"
    amount = f"(?:(?:{MONEY})?{size}|{size}{MONEY})"
    return rf"[-+−]?(?:{amount}|{size}[eE][-+]?[0-9]{{1,3}})|\({amount}\)|{amount}-|{MONEY}-{size}"


def read(cells: pa.Array, ways: Sequence[str]) -> Readings:
    if whole := _integers(cells):
        return dict.fromkeys(ways, whole)
    # One search through all the values at once is several times faster than one for each.
    present = cells.drop_null()
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(present)], present), "\n")
    if lines[0].as_buffer().to_pybytes().count(b"\n") != len(present) - 1:
        return {}
    first = present.slice(0, 8).to_pylist()

    def every(pattern: str) -> bool:
        # Arrow compiles a pattern anew for each call, and most are refuted by the first values.
        return all(map(re.compile(pattern).fullmatch, first)) and _any(lines, rf"\A(?:{pattern})(?:\n(?:{pattern}))*\z")

    readings = {}
    for mark in ways:
        if every(_plain(mark)):
            readings[mark] = _measure(cells if mark == "." else pc.replace_substring(cells, ",", "."))
        elif every(_dressed(mark)) and not (len(ways) > 1 and every(ADDRESSES)):
            readings[mark] = _undress(cells, mark)
    return readings


def of_integers(values: pa.Array) -> Fit:
    low, high = pc.min_max(values).as_py().values()
    digits = len(str(max(-low, high)))
    seen = Seen.NEGATIVE if low < 0 else Seen.NOTHING
    return Fit(seen | Seen.BEYOND_DOUBLE if digits > DOUBLE_DIGITS else seen, digits)


def decimal_type(fit: Fit) -> pa.DataType | None:
    """One of two widths, so that the type seldom changes from one sync to the next."""
    needed = fit.digits + fit.scale
    return None if needed > MAX_DIGITS else pa.decimal128(18 if needed <= 18 and fit.scale <= 6 else 38, fit.scale)


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _integers(cells: pa.Array) -> tuple[Fit, pa.Array] | None:
    try:
        cells.slice(0, 16).cast(pa.int64())  # a cast that fails is slow to find out
        values = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    # The cast also takes 007 and 0x1F. None of those begins with 1 to 9.
    doubtful = cells.filter(pc.less(cells, "1"))
    return (of_integers(values), values) if doubtful.cast(pa.int64()).cast(pa.string()).equals(doubtful) else None


def _undress(cells: pa.Array, mark: str) -> tuple[Fit, pa.Array]:
    seen = Seen.MONEY if _any(cells, MONEY) else Seen.NOTHING
    if _any(cells, "^[-+−(]?0[0-9]"):
        seen |= Seen.ZEROS
    if _any(cells, r"^(?:\+.*|[0-9]+[eE][0-9]+|\([0-9]+\)|[0-9]+-)$"):
        seen |= Seen.CODE
    if _any(cells, "^[-−]|[eE][-+]"):
        seen |= Seen.NEGATIVE
    cells = pc.replace_substring_regex(cells, r"^(?:\((.*)\)|(.*)-|−(.*))$", r"-\1\2\3")
    cells = pc.replace_substring_regex(cells, rf"^\+|[^-+0-9eE{mark}]", "")
    fit, values = _measure(pc.replace_substring(cells, ",", "."), exponents=_any(cells, "[eE]"))
    return Fit((fit.seen & ~Seen.NEGATIVE) | seen, fit.digits, fit.scale), values


def _measure(cells: pa.Array, exponents: bool = False) -> tuple[Fit, pa.Array]:
    """The cells are numbers as Arrow writes them."""
    size, shift = cells, pa.scalar(0, pa.int32())
    if exponents:
        parts = pc.extract_regex(cells, r"^(?P<size>[^eE]*)[eE]?\+?(?P<exponent>.*)$")
        size, exponent = parts.flatten()
        shift = pc.if_else(pc.equal(exponent, ""), "0", exponent).cast(pa.int32())
    negative = pc.starts_with(size, "-")
    length, point = pc.binary_length(size), pc.find_substring(size, ".")
    has_point = pc.greater_equal(point, 0)
    before = pc.subtract(pc.if_else(has_point, point, length), negative.cast(pa.int32()))
    after = pc.if_else(has_point, pc.subtract(pc.subtract(length, point), 1), 0)
    digits = max(pc.max(pc.add(before, shift)).as_py(), 1)
    scale = max(pc.max(pc.subtract(after, shift)).as_py(), 0)

    seen = Seen.FRACTION if pc.any(has_point).as_py() else Seen.NOTHING
    if pc.any(negative).as_py():
        seen |= Seen.NEGATIVE
    if digits > 18:
        seen |= Seen.BEYOND_INTEGER
    if digits + scale > DOUBLE_DIGITS and not _survive_double(cells):
        seen |= Seen.BEYOND_DOUBLE
    fit = Fit(seen, digits, scale)
    # Too many digits for a decimal: they stay text until the column's type is known.
    return fit, cells.cast(decimal) if (decimal := decimal_type(fit)) else cells


def _survive_double(cells: pa.Array) -> bool:
    """Whether each number is the one that its nearest double prints as."""
    printed = cells.cast(pa.float64()).cast(pa.string())
    differ = pc.not_equal(cells, printed)
    pairs = zip(cells.filter(differ).to_pylist(), printed.filter(differ).to_pylist(), strict=True)
    return all(Decimal(written) == Decimal(back) for written, back in pairs)
