import uuid
from contextlib import closing

import psycopg
import pytest
from hypothesis import HealthCheck, settings

from tests.support.programs import postgres_server
from tests.support.project import Project
from tests.support.steps import Mill
from tests.support.warehouses import Shop
from tidemill.home import Home
from tidemill.warehouse import launch

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def mill(tmp_path):
    yield Mill(tmp_path)
    launch.stop(Home(tmp_path), 1)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    with closing(Project(tmp_path / "project")) as project:
        yield project


@pytest.fixture(scope="session")
def postgres_cluster():
    with postgres_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_cluster):
    """A new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_cluster, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    return f"{postgres_cluster.rpartition('/')[0]}/{name}"


@pytest.fixture(params=["duckdb", "postgres"])
def shop(request, mill):
    """A project with each kind of warehouse."""
    if request.param == "duckdb":
        return Shop(mill, {})
    return Shop(mill, {"warehouse": {"kind": "postgres", "url": request.getfixturevalue("postgres_url")}})


@pytest.fixture(scope="session")
def s3():
    from tests.support.storage import s3_server  # slow to import

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with s3_server() as server:
            yield server


@pytest.fixture
def s3_bucket(s3):
    """A new, empty bucket. Its `environment` makes it a process's shared storage."""
    return s3.bucket()
