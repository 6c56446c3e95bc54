import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tidemill.warehouse import memory


@pytest.mark.parametrize(("length", "held"), [(10, False), (1_000_000, True)])
def test_only_a_load_of_long_rows_holds_the_limit_down_for_its_commit(tmp_path, monkeypatch, length, held):
    monkeypatch.setattr(memory, "WORTH_HOLDING", 0)
    pq.write_table(pa.table({"text": [str(n) * length for n in range(2)]}), path := tmp_path / "rows")
    with duckdb.connect(config={"threads": 2}) as cursor:

        def limit():
            return cursor.execute("select current_setting('memory_limit')").fetchall()

        limits, whole = memory.Memory(cursor), limit()
        with limits.working("insert into t from rows", [str(path)]) as left:
            low = limit()
        assert low != whole == limit()
        with limits.working(left=left):
            assert limit() == (low if held else whole)
