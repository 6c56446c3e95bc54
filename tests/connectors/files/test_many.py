import pyarrow.csv
import pytest

from tests.support.sources import read_source
from tidemill.core.errors import TidemillError


def test_small_files_of_one_form_are_parsed_at_once_and_a_fault_names_its_own(mill, drop, monkeypatch):
    calls, parse = [], pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda *given: calls.append(1) or parse(*given))
    for n in range(30):
        text = f'id,name\n{n},"a, b"' if n < 20 else f"name;id\na, b;{n}"
        (drop / f"{n:02}.csv").write_bytes((text + ["", "\r\n", "\n\n"][n % 3]).encode())
    rows, _ = read_source(mill, "drop", {"path": "*.csv"})
    assert rows.to_pylist() == [{"id": n, "name": "a, b"} for n in range(30)]
    assert len(calls) == 2
    (drop / "07.csv").write_text("id,name\n1,a\n2,b\n3,c,d\n4,e\n")
    with pytest.raises(TidemillError, match=r"07\.csv: Line 4 has 3 fields"):
        read_source(mill, "drop", {"path": "*.csv"})
