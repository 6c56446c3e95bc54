"""dlt into a DuckDB file, each time by the fastest of its ways that we found. Imports are not timed."""

import os
import shutil
import time
from pathlib import Path

import connectorx  # noqa: F401
import dlt
import duckdb
import pandas  # noqa: F401
import pyarrow.csv
from answering import answer
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import JSONLinkPaginator
from dlt.sources.sql_database import sql_table

os.environ["DATA_WRITER__BUFFER_MAX_ITEMS"] = "100000"
WORK = Path("work")


def table(url, reading, **options):
    return sql_table(
        url.replace("://", "+psycopg2://", 1),
        "orders",
        chunk_size=100_000,
        backend="connectorx",
        backend_kwargs={"conn": url, **reading},
        **options,
    )


def postgres(url):
    return table(url, {"return_type": "arrow_stream", "partition_on": "id", "partition_num": 2})


def merge(url):
    return table(
        url,
        {"return_type": "arrow"},
        primary_key="id",
        incremental=dlt.sources.incremental("updated_at", range_start="open"),
        write_disposition={"disposition": "merge", "strategy": "delete-insert"},
    )


def csv(path):
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    return dlt.resource([pyarrow.csv.read_csv(path, convert_options=options)], name="orders")


def rest(url):
    pages = RESTClient(url, paginator=JSONLinkPaginator("next"), data_selector="data").paginate("orders")
    return dlt.resource((pyarrow.Table.from_pylist(list(page)) for page in pages), name="orders")


def connect():
    return duckdb.connect(WORK / "warehouse.duckdb", config={"autoinstall_known_extensions": False})


def run(job, address):
    if job != "merge":
        shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(exist_ok=True)
    began = time.perf_counter()
    with connect() as database:
        pipeline = dlt.pipeline(job, str(WORK), destination=dlt.destinations.duckdb(database), dataset_name="raw")
        # Unlike `pipeline.run`, these do not first fetch the pipeline's state from the destination.
        pipeline.extract(globals()[job](address), loader_file_format="parquet")
        pipeline.normalize()
        pipeline.load()
    return time.perf_counter() - began


def ask(sql):
    with connect() as database:
        return database.execute(sql).fetchone()[0]


if __name__ == "__main__":
    answer(run, ask)
