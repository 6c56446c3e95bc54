import psycopg
import pytest

from tests.support.forks import fork_servers
from tests.support.programs import new_database


@pytest.fixture(autouse=True)
def warm_servers(monkeypatch):
    fork_servers(monkeypatch)


@pytest.fixture(scope="session")
def one_database(postgres_cluster):
    return new_database(postgres_cluster)


@pytest.fixture
def postgres_url(one_database):
    """Emptied for each test, which is much quicker than making a database and removing its files."""
    with psycopg.connect(one_database, autocommit=True) as admin:
        admin.execute(
            """select pg_terminate_backend(pid, 60000) from pg_stat_activity
            where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()"""
        )
        schemas = admin.execute("select nspname from pg_namespace where nspname !~ '^(pg_|information_schema$)'")
        for (schema,) in schemas.fetchall():
            admin.execute(f'drop schema "{schema}" cascade')
        admin.execute(f"create schema public; alter database {admin.info.dbname} reset all")
    return one_database
