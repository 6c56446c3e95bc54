import pytest

from tidemill.home import Home
from tidemill.storage import VARIABLE, storage_of


@pytest.fixture
def in_bucket(s3_bucket, monkeypatch):
    for name, value in s3_bucket.environment.items():
        monkeypatch.setenv(name, value)
    return s3_bucket


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, (tmp_path / "shared folder").as_uri())
    storage_of(Home(tmp_path)).write_mark("1")
