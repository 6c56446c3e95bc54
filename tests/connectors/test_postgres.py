from decimal import Decimal

from tests.support.warehouses import Shop


def test_types_made_after_the_first_session_are_read_like_any_other(mill, postgres_url):
    shop = Shop(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})
    shop.do(
        """create type mood as enum ('fine'); create type pair as (a int, b int);
        create domain price numeric(5, 2); create domain moods mood[]"""
    )
    values = {
        "'fine'::mood": "fine",
        "array['fine'::mood]": '["fine"]',
        "'{fine}'::moods": '["fine"]',
        "row(1, 2)::pair": "(1,2)",
        "row(1, 'a')": "(1,a)",
        "1.5::price": Decimal("1.5"),
        "'10.0.0.0/8'::inet": "10.0.0.0/8",
        "pg_sleep(0)": "",
    }
    assert shop.rows(f"select {', '.join(values)} -- all") == [tuple(values.values())]
