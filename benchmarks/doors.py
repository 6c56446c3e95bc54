"""A small and a large result through each door, from the question until the caller has it all."""

import json
import re
import time
from functools import partial
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import psycopg
from ours import PASSWORD, USER
from shapes import Shape
from sitting import Row

from tests.support.programs import free_port

SMALL = 10
# The API refuses a result of over 100 MB.
MOST_BY_API = 500_000


class Doors:
    """Each gives a result as the bytes of a file."""

    def __init__(self, ours, port):
        self._ours, self._port = ours, port
        self._browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
        self._submit("/sign-in", "/sign-in", email=USER, password=PASSWORD).close()

    def command(self, sql):
        return self._ours.call("tidemill", "sql", sql, "--json").encode()

    def api(self, sql):
        return self._api("/sql", json.dumps({"sql": sql}).encode())

    def page(self, sql):
        with self._submit("/w/main/sql", "/w/main/sql/queries", sql=sql) as reply:
            (query,) = parse_qs(urlsplit(reply.url).query)["query"]
        address = f"{self._ours.url}/w/main/sql/queries/{query}/file"
        return self._ours.until(lambda: self._browser.open(address).read())

    def endpoint(self, sql):
        """Gives the driver's rows instead."""
        address = {"host": "127.0.0.1", "port": self._port, "dbname": "main"}
        with psycopg.connect(**address, user=USER, password=self._ours.token, autocommit=True) as database:
            return database.execute(sql).fetchall()

    def extract(self, id, how):
        return self._api(f"/extracts/{id}/{how}")

    def _api(self, path, body=None):
        headers = {"Authorization": f"Bearer {self._ours.token}", "Content-Type": "application/json"}
        return self._browser.open(Request(f"{self._ours.url}/api/v1/workspaces/main{path}", body, headers)).read()

    def _submit(self, page, action, **fields):
        form = self._browser.open(self._ours.url + page).read().decode()
        fields["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form)[1]
        return self._browser.open(self._ours.url + action, urlencode(fields).encode())


def doors(sitting):
    ours, folder, port = sitting.tidemill(), sitting.folder(), free_port()
    large = sitting.size(150_000)
    shapes = {f"t{rows}": Shape.mixed(rows) for rows in (SMALL, large, min(large, MOST_BY_API))}
    for name, shape in shapes.items():
        shape.write(folder / f"{name}.parquet")
    sync = {"from": "source", "tables": {name: {"path": f"{name}.parquet"} for name in shapes}}
    ours.define(connections={"source": {"kind": "files", "path": str(folder)}}, jobs={"load": {"sync": sync}})

    def measure(title, ask, suffix, shape):
        for _ in range(sitting.rounds):
            (found, seconds), megabytes = ours.weigh(partial(_timed, ask))
            sitting.record(Row(f"{title}, {shape.rows:,} rows, ms"), ours.name, 1000 * seconds, megabytes)
        if suffix:
            (path := folder / f"result.{suffix}").write_bytes(found)
            shape.check_file(path)
        else:
            shape.check_rows(found)

    with ours.up("--sql-port", port):
        ours.run("load")
        (run,) = ours.api("/runs?job=load")
        extracts = {each["table"]: each["id"] for each in ours.api(f"/runs/{run['id']}/extracts")}
        by = Doors(ours, port)
        for rows in (SMALL, large):
            for title, door, suffix, count in (
                ("`tidemill sql --json`", by.command, "json", rows),
                ("The API's `/sql`", by.api, "json", min(rows, MOST_BY_API)),
                ("The SQL page and its download", by.page, "csv", rows),
                ("The SQL endpoint", by.endpoint, None, rows),
            ):
                measure(title, partial(door, f"select * from raw.t{count}"), suffix, shapes[f"t{count}"])
            extract, shape = partial(by.extract, extracts[f"t{rows}"]), shapes[f"t{rows}"]
            measure(
                "An extract's last page", partial(extract, f"rows?offset={max(rows - 100, 0)}"), "json", shape.last(100)
            )
            for format in ("csv", "parquet"):
                measure(f"An extract as {format}", partial(extract, f"file?format={format}"), format, shape)


def _timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began
