import json
import shlex
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tidemill.core.errors import TidemillError
from tidemill.spec.connections.apis import SingerTable

TAP = shlex.join([sys.executable, str(Path(__file__).parents[1] / "support" / "tap.py")])
FIRST, SECOND = {"id": 1, "ssn": "078-05-1120", "price": "19.99"}, {"id": 9007199254740993, "price": "5"}


@pytest.fixture
def sync(mill):
    def sync(records, fail=False, command=TAP, prefix="", **options):
        config = {"records": records, "fail": fail, "prefix": prefix, "api_key": "not-a-real-key"}
        job = {"sync": {"from": "shop", "tables": {"orders": options}}}
        connection = {"kind": "singer", "command": command, "config": config}
        mill.define(json.dumps({"connections": {"shop": connection}, "jobs": {"j": job}}))
        return mill.run("j")

    return sync


def test_only_the_chosen_stream_and_columns_are_asked_for(sync, mill):
    ran = sync([FIRST, SECOND], exclude=["ssn"])
    assert [line for line in ran.lines if "Syncing" in line] == ["INFO INFO Syncing orders with ['id', 'price']"]
    assert mill.sql("from raw.orders order by id") == [
        {"id": 1, "price": Decimal("19.99")},
        {"id": 9007199254740993, "price": 5},
    ]
    assert list(mill.folder.glob(".tidemill/scratch/*")) == []


def test_state_moves_only_with_the_rows(sync, mill):
    assert sync([FIRST], mode="append").rows == 1
    with pytest.raises(TidemillError, match=r"'shop' ended with status 1.*The key ••• has expired"):
        sync([FIRST, SECOND], fail=True, mode="append")
    assert sync([FIRST, SECOND], mode="append").rows == 1
    assert sync([FIRST, SECOND], mode="append").rows == 0
    assert len(mill.sql("from raw.orders")) == 2


def test_records_that_come_under_another_name_are_not_passed_over(sync):
    with pytest.raises(TidemillError, match="asked for 'orders', but sent the records of public_orders"):
        sync([FIRST, SECOND], prefix="public_", mode="append")
    assert sync([FIRST, SECOND], mode="append").rows == 2


def test_replace_starts_without_state(sync):
    assert [sync([FIRST]).rows, sync([FIRST, SECOND]).rows] == [1, 2]


def test_streams_and_columns_are_listed(sync, mill):
    with pytest.raises(TidemillError, match=r"no stream 'shop-order'\. Did you mean 'shop-orders'"):
        sync([], stream="shop-order")
    source = mill.workspace.connect("shop", "source")
    assert source.tables() == ["shop-orders", "shop-ads"]
    assert source.columns("ads", SingerTable()) == {"id": "integer", "ssn": "string", "price": "singer.decimal"}


def test_a_missing_tap_is_named(sync):
    with pytest.raises(TidemillError, match="'shop' cannot start taps/absent"):
        sync([], command="taps/absent")
