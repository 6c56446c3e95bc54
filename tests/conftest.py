from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.programs import new_database, postgres_server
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


@pytest.fixture(scope="module")
def state():
    """Which database keeps the project's state. The store's and the engine's tests run on both."""
    return "sqlite"


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    """An empty state to copy, since making its tables takes longer than most commands."""
    return Project(tmp_path_factory.mktemp("migrated")).migrate().folder / ".tidemill" / "state.db"


@pytest.fixture(scope="session")
def migrated_postgres(tmp_path_factory, postgres_cluster):
    return Project(tmp_path_factory.mktemp("migrated"), new_database(postgres_cluster)).migrate().database


def _project(request, folder, state):
    migrated = request.getfixturevalue(f"migrated_{state}")
    if state == "postgres":
        project = Project(folder, new_database(request.getfixturevalue("postgres_cluster"), like=migrated))
    else:
        project = Project(folder, empty_state=migrated)
    with closing(project):
        yield project


@pytest.fixture
def project(request, tmp_path, state):
    (tmp_path / "project").mkdir()
    yield from _project(request, tmp_path / "project", state)


@pytest.fixture(scope="module")
def module_project(request, tmp_path_factory, state):
    """One for all the module's tests."""
    yield from _project(request, tmp_path_factory.mktemp("project"), state)


@pytest.fixture(scope="session")
def postgres_cluster():
    with postgres_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_cluster):
    return new_database(postgres_cluster)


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
