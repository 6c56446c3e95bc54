import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import web_service
from tests.support.storage import ACCESS_KEY, SECRET_KEY
from tidemill.core.errors import BadInput, TidemillError, Unreachable
from tidemill.home import Home
from tidemill.storage import VARIABLE, cache, storage_of


@pytest.fixture(params=["in_bucket", "in_folder"])
def hosts(request, tmp_path):
    request.getfixturevalue(request.param)
    return storage_of(Home(tmp_path / "one")), storage_of(Home(tmp_path / "other"))


def put(storage, name, content, run=1):
    path = storage.local(storage.home.run(1, run) / name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    storage.put(path)
    return path


def test_what_one_host_puts_another_reads_fetches_lists_and_removes(hosts):
    one, other = hosts
    one.check()
    folder, name = other.home.run(1, 1), "a b+ü%20.log"
    assert other.read(folder / name) is None and not other.fetch(folder / name).exists()
    for content in (b"", b"first", b"second"):
        put(one, name, content)
        assert other.read(folder / name) == content
    large = os.urandom(34 << 20)
    put(one, "deep/large", large)
    put(one, "kept", b"kept", run=11)
    assert [entry[:2] for entry in other.entries(folder)] == [(name, 6)]
    copy = other.fetch(folder / "deep/large")
    assert copy.read_bytes() == large
    other.remove(folder / name)
    assert other.entries(folder) == [] and copy.exists()
    for _ in range(2):
        other.remove(folder)
    assert not copy.exists() and other.read(folder / "deep/large") is None
    assert other.read(other.home.run(1, 11) / "kept") == b"kept"


def test_a_mount_that_has_gone_is_not_taken_for_an_empty_one(in_folder, tmp_path):
    storage, mount = storage_of(Home(tmp_path / "one")), tmp_path / "shared folder"
    path = put(storage, "file", b"text")
    mount.rename(tmp_path / "away")
    mount.mkdir()
    for call in (storage.read, storage.entries, storage.remove, storage.put):
        with pytest.raises(Unreachable, match="Check that it is mounted"):
            call(path)
    assert list(mount.iterdir()) == []


def test_without_the_variable_nothing_heavy_is_loaded(tmp_path):
    code = (
        "import sys, pathlib, tidemill.home, tidemill.storage as s;"
        "s.storage_of(tidemill.home.Home(pathlib.Path())).check();"
        "sys.exit('pyarrow' in sys.modules or 'tidemill.storage.shared' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "url",
    [
        "gs://bucket",
        "/mnt/files",
        "file://relative/path",
        "s3://",
        "s3://hunter2@bucket",
        "s3://ann:hunter2",
        "s3://bucket?secret_key=hunter2",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(in_bucket, tmp_path, monkeypatch, url):
    monkeypatch.setenv(VARIABLE, url)
    with pytest.raises(BadInput, match=VARIABLE) as caught:
        storage_of(Home(tmp_path)).check()
    assert "hunter2" not in str(caught.value)


def test_the_url_may_hold_the_endpoint_and_the_keys(in_bucket, tmp_path, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    url = f"s3://{ACCESS_KEY}:{SECRET_KEY}@%s/mill/?endpoint_url={in_bucket.server.endpoint}&region=us-east-1"
    monkeypatch.setenv(VARIABLE, url % in_bucket.name)
    put(storage_of(Home(tmp_path)), "file", b"text")
    assert in_bucket.files() == ["jobs/1/runs/1/file"]
    monkeypatch.setenv(VARIABLE, url % "absent")
    with pytest.raises(TidemillError, match="Check that the bucket exists") as caught:
        storage_of(Home(tmp_path)).check()
    assert SECRET_KEY not in str(caught.value) and ACCESS_KEY not in str(caught.value)


def test_an_outage_is_never_taken_for_a_missing_file(in_bucket, tmp_path):
    storage = storage_of(Home(tmp_path))
    path = storage.home.run(1, 1) / "file"
    calls = (storage.read, storage.fetch, storage.entries, storage.remove, lambda _: put(storage, "a", b""))
    with in_bucket.server.outage(), ThreadPoolExecutor(len(calls)) as threads:
        errors = [tried.exception() for tried in [threads.submit(call, path) for call in calls]]
    assert all(isinstance(error, Unreachable) and "Check that it is up" in str(error) for error in errors), errors
    storage.check()
    assert in_bucket.files() == []


@pytest.mark.parametrize(
    ("size", "request_"), [(10, ("PUT", "")), (25 << 20, ("PUT", "partNumber=2")), (25 << 20, ("POST", "uploadId"))]
)
def test_a_write_that_fails_at_any_point_is_reported_and_leaves_nothing(in_bucket, tmp_path, size, request_):
    refusing = in_bucket.server.refusing(lambda method, query: method == request_[0] and request_[1] in query)
    with refusing, pytest.raises(TidemillError, match="cannot write jobs/1/runs/1/file"):
        put(storage_of(Home(tmp_path)), "file", bytes(size))
    assert in_bucket.files() == []


def test_a_busy_or_failing_gateway_counts_as_an_outage(in_bucket, tmp_path, monkeypatch):
    with web_service() as gateway, ThreadPoolExecutor(4) as threads:
        gateway.answer = lambda asked: (
            int(re.search(r"runs(?:/|%2F)(\d+)", f"{asked.path} {asked.params}")[1]),
            {},
            b"",
        )
        monkeypatch.setenv(VARIABLE, f"s3://bucket?endpoint_url={gateway.url}")
        storage = storage_of(home := Home(tmp_path))
        calls = [
            threads.submit(call, home.run(1, code)) for call in (storage.read, storage.entries) for code in (429, 502)
        ]
        assert [type(call.exception()) for call in calls] == [Unreachable] * 4


def test_the_cache_drops_what_is_old_or_too_much_but_not_what_is_in_use(in_folder, tmp_path, monkeypatch):
    storage = storage_of(Home(tmp_path / "one"))
    own = storage.home.run(1, 9) / "from before the storage was shared"
    own.parent.mkdir(parents=True)
    own.touch()
    ages = {1: 0, 2: 100, 3: 200, 4: 300, 5: 5000, 6: 5000}
    copies = {run: put(storage, "file", b"x" * 100 * (run < 5), run) for run in ages}
    with storage.using(storage.home.run(1, 6)):
        for run, age in ages.items():
            os.utime(copies[run].parent, (time.time() - age,) * 2)
        os.utime(own.parent, (0, 0))
        monkeypatch.setattr(cache, "LARGEST", 300)
        monkeypatch.setattr(cache, "TRIM_EVERY", 0)
        storage.trim()
    assert [run for run, copy in copies.items() if copy.exists()] == [1, 2, 3, 6] and own.exists()
    assert storage.fetch(copies[4]).read_bytes() == b"x" * 100
