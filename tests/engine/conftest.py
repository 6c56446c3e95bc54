import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def state(request):
    return request.param
