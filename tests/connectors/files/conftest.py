import pytest

from tests.support.sources import read_source


@pytest.fixture
def drop(mill):
    (folder := mill.folder / "data").mkdir()
    mill.define("connections: {drop: {kind: files, path: data}}")
    return folder


@pytest.fixture
def read(mill, drop):
    """Saves one file and reads it. The fetch is left in `read.fetch`."""

    def read(content, name="t.csv", **options):
        (drop / name).write_bytes(content.encode() if isinstance(content, str) else content)
        rows, read.fetch = read_source(mill, "drop", {"path": name} | options)
        return rows

    return read
