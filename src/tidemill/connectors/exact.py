"""Database values that no column of the warehouse can hold as they are, and the warnings about them."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.source import Reporter
from tidemill.core.words import counted
from tidemill.spec.reading import MAX_DIGITS

# For one column: how many values met each fate that users must hear of.
Notes = Counter[str]


def fitted_decimals(text: pa.Array, notes: Notes) -> pa.Array:
    """Numbers of any width, in a decimal type that holds every digit or else as the text they came in."""
    parts = pc.extract_regex(text, r"^-?0*(?P<whole>\d*)\.?(?P<fraction>\d*?)0*$")
    whole, scale = (pc.max(pc.binary_length(parts.field(index))).as_py() or 0 for index in (0, 1))
    if whole + scale <= MAX_DIGITS:
        # Arrow counts trailing zeros as digits.
        trimmed = pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
        return trimmed.cast(pa.decimal128(MAX_DIGITS, scale))
    notes[f"loaded as text, because the column needs more than {MAX_DIGITS} digits"] += len(text) - text.null_count
    return text


def report_notes(notes: Mapping[str, Notes], table: str, report: Reporter) -> None:
    for column, fates in notes.items():
        for fate, count in fates.items():
            report.warn(f"{table}.{column}: {counted(count, 'value was', 'values were')} {fate}.")
