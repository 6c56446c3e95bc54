import re

import psycopg
import pytest

PROJECT = """
workspace: {timezone: Europe/Amsterdam}
models:
  sales.orders: {kind: mapping, sql: select * from raw.orders}
  sales.daily: {sql: "select day, sum(amount) as total from sales.orders group by 1", cache: {}}
"""
ORDERS = """
create schema if not exists raw;
create table raw.orders (
    id int primary key, day date not null, amount decimal(10, 2), tags text[], note text default 'x'
);
insert into raw.orders values (1, '2027-01-04', 12.5, array['a b', null], 'Zoë'), (2, '2027-01-05', 0.1, null, null);
comment on table raw.orders is 'All orders'
"""


class Served:
    def __init__(self, project, more=""):
        project.define(PROJECT + more)
        self.project = project.up("--sql-port", 0)
        self.port = int(re.search(r"on port (\d+)", project.log)[1])
        for sql in (ORDERS, "refresh cache sales.daily"):
            project.user("admin").post("/sql", json={"sql": sql}).raise_for_status()

    def login(self, role="member"):
        token = self.project.user(role).headers["Authorization"].split()[1]
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "user": f"{role}@example.com",
            "password": token,
            "dbname": "main",
        }

    def connect(self, role="member", **options):
        return psycopg.connect(**self.login(role) | {"autocommit": True} | options)


@pytest.fixture(scope="module")
def served(module_project):
    project = module_project
    yield Served(project)
    assert "Traceback" not in project.log, project.log
    assert project.down() == 0


@pytest.fixture
def on_postgres(project, postgres_url):
    return Served(project, f"connections: {{warehouse: {{kind: postgres, url: '{postgres_url}'}}}}")
