"""The demo's shop: it stands in for the systems that a real project syncs from."""

import csv
import random
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

SOURCE = "shop.db"
FIRST_NAMES = ["Ada", "Björn", "Chloé", "Dmitri", "Esra", "Femi", "Hana", "Iñaki", "Jonas", "Maya", "Noor", "Zoë"]
LAST_NAMES = ["Andersen", "Baptiste", "Costa", "Dvořák", "Haddad", "Kowalski", "Müller", "Okafor", "Sato", "Walsh"]
CITIES = ["Berlin", "Dublin", "Kraków", "Lisbon", "Malmö", "Montréal", "Porto", "São Paulo", "Zürich", "東京"]
PRODUCTS = {
    "Tea": ["Assam", "Earl Grey", "Jasmine", "Rooibos", "Sencha"],
    "Coffee": ["Decaf", "Espresso blend", "Huila", "Yirgacheffe"],
    "Kitchen": ["Grinder", "Kettle", "Mug", "Teapot"],
}
CHANNELS = ["newsletter", "search", "social"]
DAYS, CUSTOMERS, ORDERS = 28, 400, 6000
TABLES = """
    create table customers (id integer primary key, name text, city text, email text, card_number text);
    create table products (id integer primary key, name text, category text, price_cents integer);
    create table orders (
        id integer primary key, customer_id integer, product_id integer, quantity integer, status text,
        placed_at timestamp, updated_at timestamp
    );
"""


class Shop:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._random = random.Random()

    def open(self) -> None:
        pick, now = self._random.choice, datetime.now(UTC)
        with self._database() as db:
            db.executescript(TABLES)
            for number in range(1, CUSTOMERS + 1):
                name, card = f"{pick(FIRST_NAMES)} {pick(LAST_NAMES)}", f"0000-0000-0000-{number:04}"
                row = (number, name, pick(CITIES), f"customer{number}@example.com", card)
                db.execute("insert into customers values (?, ?, ?, ?, ?)", row)
            for category, names in PRODUCTS.items():
                prices = [(name, category, self._random.randrange(450, 4000, 50)) for name in names]
                db.executemany("insert into products (name, category, price_cents) values (?, ?, ?)", prices)
            for age in sorted((self._random.triangular(0, DAYS, 0) for _ in range(ORDERS)), reverse=True):
                self._order(db, now - timedelta(days=age), pick(["shipped"] * 19 + ["returned"]))
        self._drop_spend()

    @contextmanager
    def trading(self) -> Iterator[None]:
        closed = threading.Event()
        thread = threading.Thread(target=self._trade, args=(closed,), name="shop")
        thread.start()
        try:
            yield
        finally:
            closed.set()
            thread.join()

    def _trade(self, closed: threading.Event) -> None:
        while not closed.wait(self._random.uniform(1, 5)):
            now = datetime.now(UTC)
            with self._database() as db:
                db.execute(
                    "update orders set status = 'shipped', updated_at = ? where status = 'paid' and placed_at < ?",
                    (_stamp(now), _stamp(now - timedelta(seconds=90))),
                )
                self._order(db, now, "paid")
            self._drop_spend()

    def _order(self, db: sqlite3.Connection, at: datetime, status: str) -> None:
        roll, products = self._random.randint, sum(map(len, PRODUCTS.values()))
        row = (roll(1, CUSTOMERS), roll(1, products), roll(1, 3), status, _stamp(at), _stamp(at))
        db.execute("insert into orders values (null, ?, ?, ?, ?, ?, ?)", row)

    def _drop_spend(self) -> None:
        """A file for each day, as an ad platform would leave it."""
        for age in range(DAYS + 1):
            day = datetime.now(UTC).date() - timedelta(days=age)
            if not (path := self._folder / "drop" / f"spend-{day}.csv").exists():
                rows = [(day, channel, f"{self._random.uniform(40, 400):.2f}") for channel in CHANNELS]
                with (draft := path.with_name(".spend")).open("w", newline="") as file:
                    csv.writer(file).writerows([("day", "channel", "amount"), *rows])
                draft.replace(path)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._folder / SOURCE, timeout=30)) as db, db:
            yield db


def _stamp(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}"
