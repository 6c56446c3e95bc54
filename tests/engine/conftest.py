import pytest


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def state(request):
    return request.param
