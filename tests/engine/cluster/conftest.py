import pytest

from tests.support.cluster import Cluster, services


@pytest.fixture(scope="module")
def running_services():
    with services("-F") as running:
        yield running


@pytest.fixture
def cluster(tmp_path, running_services):
    with Cluster(tmp_path, *running_services) as cluster:
        yield cluster
