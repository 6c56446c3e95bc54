from datetime import UTC, datetime

import msgspec
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidemill.warehouse import arrow, json
from tidemill.warehouse.spelling import json_objects, spelled, text_array

RECENT = st.integers(0, 2**31 * 10**6) | st.integers(0, 2**31).map(lambda seconds: seconds * 10**6)
TICKS = RECENT | st.integers(-(10**17), 3 * 10**17) | st.just(2**63 - 1)
ZONES = [None, "UTC", "Europe/London", "America/St_Johns", "Africa/Monrovia"]
COLUMNS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.bool_(): st.booleans(),
    pa.float64(): st.floats(),
    pa.string(): st.text(),
    pa.date32(): st.integers(-720_000, 2_940_000),
    pa.timestamp("s"): st.integers(-(10**10), 10**10),
    **{pa.decimal128(12, n): st.decimals(-9, 9, places=n) for n in (0, 6, 7)},
    **{pa.timestamp("us", zone): TICKS for zone in ZONES},
}


@pytest.mark.parametrize("kind", COLUMNS, ids=str)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(data=st.data())
def test_arrow_spells_a_column_as_python_does(kind, data):
    column = pa.array([None, *data.draw(st.lists(COLUMNS[kind] | st.none(), min_size=1, max_size=3))], kind)[1:]
    assert text_array(column).to_pylist() == json.as_texts(column)
    by_python = b"".join(json.json_array([pa.record_batch({"a": column, "b": column})]))
    assert b"[" + json_objects(['"a"', '"b"'], [column, column]) + b"]\n" == by_python


def test_summer_time_goes_on_after_2037():
    column = pa.array([datetime(2050, 7, 1, tzinfo=UTC)], pa.timestamp("us", "Europe/Berlin"))
    assert text_array(column).to_pylist() == ["2050-07-01 02:00:00+02:00"]


def test_ordinary_values_never_become_python_values():
    for kind in (pa.int64(), pa.date32(), pa.decimal128(12, 2), pa.timestamp("us", "Europe/Berlin")):
        assert spelled(pa.array([1_800_000_000_000_000 if pa.types.is_timestamp(kind) else 1, None], kind)) is not None


def test_a_large_batch_goes_in_pieces(monkeypatch):
    monkeypatch.setattr(arrow, "PIECE_BYTES", 1600)
    pieces = list(json.json_array([pa.record_batch({"n": range(450)})]))
    assert len(pieces) == 4
    assert msgspec.json.decode(b"".join(pieces)) == [{"n": n} for n in range(450)]
