import subprocess
import sys

import pytest

from tidemill.connectors.files.folder import path_matches
from tidemill.core.errors import BadInput, TidemillError
from tidemill.spec.connections.files import data_stem, inside

NAMES = ["a.csv", "B.CSV", "c [old].csv", "d.txt", ".e.csv", "~$f.csv", "2027/g.csv", "2027/01/h.csv", ".git/i.csv"]


@pytest.fixture
def folder(mill):
    mill.define("connections: {drop: {kind: files, path: data}}")
    return mill.workspace.connect("drop", "folder")


def test_a_file_appears_only_when_whole(folder, tmp_path):
    with folder.write("a/b/report.csv") as file:
        file.write(b"one")
        assert folder.list("**") == []
    assert [(entry.name, entry.size) for entry in folder.list("**")] == [("a/b/report.csv", 3)]

    with pytest.raises(ZeroDivisionError), folder.write("a/b/report.csv") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert [path.read_bytes() for path in (tmp_path / "data/a/b").iterdir()] == [b"one"]


@pytest.mark.parametrize("path", ["../out.csv", "a/../../out.csv", "/out.csv", ""])
def test_paths_stay_inside(folder, path):
    with pytest.raises(BadInput, match="inside the connection's folder"), folder.write(path):
        pass


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("*.csv", ["B.CSV", "a.csv", "c [old].csv"]),
        ("c [old].csv", ["c [old].csv"]),
        ("*/*.csv", ["2027/g.csv"]),
        ("**/[gh].csv", ["2027/01/h.csv", "2027/g.csv"]),
        ("2027/**", ["2027/01/h.csv", "2027/g.csv"]),
        ("2028/*.csv", []),
    ],
)
def test_globs(folder, glob, found):
    for name in NAMES:
        with folder.write(name):
            pass
    assert [entry.name for entry in folder.list(glob)] == found
    assert sorted(name for name in NAMES if path_matches(inside(name), inside(glob))) == found


def test_a_missing_folder_is_named(folder):
    with pytest.raises(TidemillError, match=r"'drop' cannot read the folder .*data: No such file"):
        folder.test()


def test_data_files_are_known_by_name():
    names = ["flights.csv.zip", "A.XLSX", "x.y.jsonl.gz", "~$a.xlsx", "notes.md"]
    assert [data_stem(name) for name in names] == ["flights", "A", "x.y", None, None]


def test_listing_loads_nothing_heavy():
    code = "import sys, tidemill.connectors.files.local; print({'pyarrow', 'duckdb', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
