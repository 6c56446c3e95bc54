import pytest

from tests.support.mariadb import mariadb_server
from tests.support.syncs import mysql_source, postgres_source, sqlite_source


@pytest.fixture(scope="session")
def mariadb_port():
    with mariadb_server() as port:
        yield port


@pytest.fixture
def lite(mill):
    yield from sqlite_source(mill)


@pytest.fixture
def pg(mill, postgres_url):
    yield from postgres_source(mill, postgres_url)


@pytest.fixture
def my(mill, mariadb_port):
    yield from mysql_source(mill, mariadb_port)


@pytest.fixture
def lite_to_pg(mill, postgres_url):
    yield from sqlite_source(mill, {"warehouse": {"kind": "postgres", "url": postgres_url}})


@pytest.fixture(params=["lite", "pg", "my"])
def each_source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["lite", "lite_to_pg"])
def each_target(request):
    return request.getfixturevalue(request.param)
