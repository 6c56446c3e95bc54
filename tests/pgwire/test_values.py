"""Values arrive exactly, in both formats and both directions. PostgreSQL itself says what is right."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

SAME_ON_BOTH = {
    "boolean": ["true", "false"],
    "smallint": ["-32768"],
    "integer": ["2147483647"],
    "bigint": ["9007199254740993", "-9223372036854775808"],
    "float4": ["0.1", "NaN", "-Infinity"],
    "float8": ["0.1", "1.7976931348623157e+308", "5e-324", "Infinity"],
    "decimal(38, 18)": ["1234567.123456789012345678", "0", "-0.000000000000000001", "10000"],
    "decimal(5, 0)": ["10000", "0", "-7"],
    "text": ["", " Zoë 東京 '\\ ", "NULL"],
    "uuid": ["7190d31c-6fa4-4681-b275-90c7d77ba72a"],
    "json": ['{"a": 9007199254740993}'],
    "date": ["2027-01-04", "1969-12-31"],
    "time": ["00:00:00", "23:59:59.000001", "24:00:00"],
    "timestamp": ["2027-01-04 10:20:00", "1969-12-31 23:59:59.5", "2020-10-10 00:00:00"],
    "timestamptz": ["2027-07-04 10:20:00.123456+00", "2027-10-31 00:30:00+00", "2027-10-31 01:30:00+00"],
    "interval": ["0 seconds", "14 months 1 day 36 hours", "-1 month -2 days 0.5 seconds", "-90 minutes"],
}
FAR = {"date": ["infinity", "-infinity", "12345-06-07", "0001-01-01"], "timestamp": ["infinity", "-infinity"]}


def raw(db, sql, binary):
    result = db.execute(sql, binary=binary).pgresult
    columns = range(result.nfields)
    return [result.ftype(n) for n in columns], [
        [result.get_value(r, n) for n in columns] for r in range(result.ntuples)
    ]


@pytest.mark.parametrize("binary", [False, True])
def test_the_bytes_are_those_of_postgres(served, postgres_url, binary):
    with served.connect() as ours, psycopg.connect(postgres_url, options="-c timezone=Europe/Amsterdam") as theirs:
        for kind, values in [*SAME_ON_BOTH.items(), *FAR.items()]:
            cast = [f"'{value.replace(chr(39), chr(39) * 2)}'::{kind}" for value in values] + [f"null::{kind}"]
            rows = ", ".join(f"({each})" for each in cast)
            for sql in (f"values {rows}", f"values (array[{', '.join(cast)}]), (null), (array[]::{kind}[])"):
                assert raw(ours, sql, binary) == raw(theirs, sql, binary), sql


@pytest.mark.parametrize("binary", [False, True])
def test_types_that_postgres_lacks(served, binary):
    wanted = {
        "18446744073709551615::ubigint": 18446744073709551615,
        "170141183460469231731687303715884105727::hugeint": 2**127 - 1,
        "340282366920938463463374607431768211455::uhugeint": 2**128 - 1,
        "255::utinyint": 255,
        "'b'::enum('a', 'b')": "b",
        "{'n': 9007199254740993, 'l': [[1], []]}": {"n": 9007199254740993, "l": [[1], []]},
        "[1, 2]::int[2]": [1, 2],
        "timestamp_ns '2027-01-04 10:00:00.000000001'": "2027-01-04 10:00:00.000000001",
        "timestamp_s '2027-01-04 10:00:00'": datetime(2027, 1, 4, 10),
        "timestamptz '1890-01-01 00:00:00+00'": datetime(1890, 1, 1, tzinfo=UTC),
        "timestamptz '2100-07-01 00:00:00+00'": datetime(2100, 7, 1, tzinfo=UTC),
        "timestamp_ns '-infinity'": "-infinity",
        "time_ns '01:02:03.000000001'": "01:02:03.000000001",
        "'101'::bit": "101",
        "['a'::enum('a')]": ["a"],
        "[{'a': 1}]": [{"a": 1}],
        "[null]": [None],
        "null": None,
    }
    with served.connect() as db:
        assert db.execute(f"select {', '.join(wanted)}", binary=binary).fetchone() == tuple(wanted.values())


@pytest.mark.parametrize("style", ["%t", "%b"])
def test_parameters_come_back_as_they_went(served, style):
    values = [
        *(True, -5, 2**40, 10**30, 0.1, float("inf"), Decimal("-1234567.123456789012345678"), Decimal("0.00010")),
        *("'; drop table t; -- $1 \\", "", b"\0\xff'", UUID(int=7), None),
        *(date(1999, 12, 31), time(1, 2, 3, 4), datetime(2027, 1, 4, 1, 2, 3, 4), datetime(2027, 1, 4, tzinfo=UTC)),
        *(timedelta(days=-1, microseconds=5), [1, None, 3], [date(2027, 1, 4)]),
    ]
    with served.connect() as db:
        assert db.execute(f"select {', '.join([style] * len(values))}", values).fetchone() == tuple(values)
        query = f"select id, '$1' /* $2 */ from raw.orders where id = any({style}) and note = any({style})"
        assert db.execute(query, [[1, 2], ["Zoë", 'a"b,']]).fetchall() == [(1, "$1")]
