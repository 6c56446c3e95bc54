"""The data that syncs read: a 14-column table, the same as a CSV file, and nested records behind an API."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ORDERS = """
    create table orders as select
        i::bigint as id, (h % 250000)::int as customer_id, (1 + h % 9)::int as quantity,
        (h % 9999999 / 100.0)::numeric(12,2) as amount,
        case when h % 10 >= 3 then h % 4999 / 100.0 end::numeric(12,2) as discount,
        (array['new','paid','shipped','delivered','returned'])[1 + h / 7 % 5] as status,
        (array['US','DE','FR','GB','JP','BR','IN','ES'])[1 + h / 11 % 8] as country,
        'user' || h % 250000 || '@example.com' as email,
        case when h / 13 % 4 = 0 then 'Leave at the door, ref ' || md5(h::text) end as note,
        at as created_at, at + h % 999983 * interval '1 us' as updated_at,
        case when h / 17 % 10 > 0 then date '2024-01-02' + (i / 8640 + h % 7)::int end as ship_date,
        h / 19 % 5 = 0 as is_gift, md5(i::text)::uuid as order_uuid
    from generate_series(1, {}) i,
        lateral (select abs(hashint4(i)::bigint) as h, timestamptz '2020-01-01 00:00Z' + i * interval '10 s' as at) x;
    alter table orders add primary key (id);
    create index on orders (updated_at)"""
CHANGE = """
    update orders set quantity = quantity % 9 + 1,
        updated_at = (select max(updated_at) from orders) + interval '1 s' + id * interval '1 us'
    where id % 100 = 0"""
ORDERS_CHECK = """
    select concat_ws('/', count(*), sum(id * quantity), sum(amount::decimal(18,2)), count(discount), count(note),
        sum(length(email)), min(order_uuid::text), max(ship_date), sum(extract(microseconds from updated_at))::bigint,
        sum(is_gift::int)) from {}"""
RECORDS_CHECK = """
    select concat_ws('/', count(*), sum(id), sum((to_json(customer) ->> 'id')::int),
        sum(json_array_length(to_json(items)))) from {}"""
PAGE = 1000


def make_orders(database, rows):
    database.execute(ORDERS.format(rows))
    settle(database)


def change_orders(database):
    """Changes one row in a hundred, and says how many that is."""
    changed = database.execute(CHANGE).rowcount
    settle(database)
    return changed


def settle(database):
    """Leaves the server nothing to do while a tool is timed."""
    database.execute("vacuum (freeze, analyze) orders")
    database.execute("checkpoint")


def export_orders(database, path):
    database.execute("set timezone = 'UTC'")
    names = [column.name for column in database.execute("select * from orders limit 0").description]
    select = f"select {', '.join(names).replace('is_gift', 'is_gift::text')} from orders"
    with path.open("wb") as file, database.cursor().copy(f"copy ({select}) to stdout csv header") as copy:
        file.writelines(copy)
        file.flush()
        os.fsync(file.fileno())


def record(number):
    mixed = number * 2654435761 % 2**32
    return {
        "id": number,
        "status": ["new", "paid", "shipped"][mixed % 3],
        "amount": mixed % 999999 / 100,
        "updated_at": f"2024-{1 + mixed % 12:02}-{1 + mixed % 28:02}T{mixed % 24:02}:{mixed % 60:02}:00Z",
        "is_gift": mixed % 5 == 0,
        "note": None if mixed % 4 else f"ref {mixed:x}",
        "customer": {
            "id": mixed % 25000,
            "email": f"user{mixed % 25000}@example.com",
            "address": {"city": f"City {mixed % 500}", "zip": f"{mixed % 99999:05}"},
        },
        "items": [
            {"sku": f"SKU-{(mixed + line) % 5000}", "qty": 1 + line, "price": (mixed + line) % 9999 / 100}
            for line in range(1 + mixed // 7 % 3)
        ],
    }


@contextmanager
def records_api(pages):
    """Yields its URL, and what `RECORDS_CHECK` must find."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            body = bodies[int(self.path.partition("page=")[2] or 0)]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url, bodies, facts = f"http://127.0.0.1:{server.server_port}", [], []
        for page in range(1, pages + 1):
            records = [record(number) for number in range((page - 1) * PAGE, page * PAGE)]
            link = f"{url}/orders?page={page}" if page < pages else None
            bodies.append(json.dumps({"data": records, "next": link}).encode())
            facts += [(1, one["id"], one["customer"]["id"], len(one["items"])) for one in records]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url, "/".join(str(sum(column)) for column in zip(*facts, strict=True))
        finally:
            server.shutdown()
