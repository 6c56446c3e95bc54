"""The demo's project, turned over to PostgreSQL and used at every door."""

import re
import shutil
import subprocess
from pathlib import Path

import openpyxl
import psycopg
from playwright.sync_api import expect

from tests.support.programs import find_program, until
from tidemill import demo
from tidemill.demo.shop import Shop

WRITES = [
    "delete from raw.orders",
    "select 1; delete from raw.orders",
    "with gone as (delete from raw.orders returning id) select * from gone",
    "select * into raw.copy from raw.orders",
    "explain analyze select * into raw.copy from raw.orders",
    "select * from raw.orders for update",
    "select wipe()",
    "select set_config('transaction_read_only', 'off', false)",
    "refresh cache sales.daily",
]


def test_the_demo_on_postgres(project, windows, postgres_url):
    def psql(sql):
        token = project.user("member").headers["Authorization"].split()[1]
        login = f"host=127.0.0.1 port={port} user=member@example.com password={token} dbname=shop"
        command = [find_program("psql", "postgresql"), "-XAt", login, "-c", sql]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    shutil.copytree(Path(demo.__file__).with_name("project"), project.folder, dirs_exist_ok=True)
    Shop(project.folder).open()
    text = re.sub(r"    cron: .*\n", "", project.read("tidemill.yaml"))
    project.define(
        text.replace("connections:\n", f"connections:\n  warehouse: {{kind: postgres, url: {postgres_url}}}\n")
    )
    project.up("--sql-port", 0)
    port = re.search(r"on port (\d+)", project.log)[1]
    assert "raw.orders, raw.products, which no job has made yet" in project("run", "ad_spend", status=1).stderr
    project("run", "orders")
    report = until(lambda: next(project.folder.glob("reports/revenue-*.xlsx"), None))
    with psycopg.connect(postgres_url, autocommit=True) as database:
        [(days,)] = database.execute("select count(*) from sales.daily")
        database.execute("create function wipe() returns void language sql as 'delete from raw.orders'")
    assert days >= 28
    assert openpyxl.load_workbook(report)["Days"].max_row == days + 1
    assert until(lambda: "Lisbon" in project.start("search", "customer_search", "lisbon").communicate()[0])
    assert not list(project.folder.glob(".tidemill/warehouses/*/*.duckdb"))

    assert psql("select count(*) from sales.daily").stdout == f"{days}\n"
    for sql in [*WRITES, "select * from pg_authid", "select query from pg_stat_activity"]:
        assert "ERROR" in psql(sql).stderr, sql
    assert "does not exist" in psql("select * from raw.copy").stderr

    page = windows.sign_in(project, "/w/shop/sql?sql=select count(*) as orders from raw.orders", "member")
    expect(page.locator("summary", has_text="sales.daily")).to_be_visible()
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("cell", name="6000")).to_be_visible()
    page.goto(f"{project.url}/w/shop/sql?sql={WRITES[0]}")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_text("change data or caches")).to_be_visible()
    assert "Traceback" not in project.log, project.log
