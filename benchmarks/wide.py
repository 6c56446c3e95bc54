"""Syncs and reports of shapes unlike the usual one. They have no peer, and every value is checked."""

import re
import zipfile
from functools import partial

import psycopg
from shapes import Shape
from sitting import Row

from tests.support.mariadb import connect, mariadb_server


def _runs(sitting, ours, title, rows):
    for _ in range(sitting.rounds):
        (seconds, count), megabytes = ours.weigh(partial(ours.run, "work"))
        assert count == rows, f"Tidemill wrote {count} rows, not {rows}"
        sitting.record(Row(f"{title}, s"), ours.name, seconds, megabytes)


def _sync(sitting, title, shape, connection, tables):
    ours = sitting.tidemill()
    ours.define(connections={"source": connection}, jobs={"work": {"sync": {"from": "source", "tables": tables}}})
    with ours.up():
        _runs(sitting, ours, title, shape.rows)
        shape.check(ours.ask(shape.digest(f"({' union all '.join(f'from raw.{name}' for name in tables)})")))


def _files(folder):
    return {"kind": "files", "path": str(folder)}


def _sync_file(sitting, title, shape, suffix):
    shape.write(path := sitting.folder() / f"data.{suffix}")
    _sync(sitting, f"{title}, {shape.rows:,} rows", shape, _files(path.parent), {"data": {"path": path.name}})


def _create(shape):
    columns = ", ".join(f"{name} {kind.replace('VARCHAR', 'text')}" for name, kind in shape.types.items())
    return f"create table data ({columns}, primary key (id))"


def _sync_postgres(sitting, title, shape):
    shape.write(path := sitting.folder() / "data.csv")
    with psycopg.connect(url := sitting.database(), autocommit=True) as database:
        database.execute(_create(shape))
        with path.open("rb") as file, database.cursor().copy("copy data from stdin csv header") as copy:
            while piece := file.read(1 << 20):
                copy.write(piece)
        database.execute("vacuum (freeze, analyze) data")
    _sync(sitting, f"{title}, {shape.rows:,} rows", shape, {"kind": "postgres", "url": url}, {"data": {}})


def columns(sitting):
    shape = Shape.mixed(sitting.size(10_000), 300)
    _sync_file(sitting, "300 columns from CSV", shape, "csv")
    _sync_postgres(sitting, "300 columns from PostgreSQL", shape)


def text(sitting):
    shape = Shape.long_text(sitting.size(1500))
    _sync_file(sitting, "Texts of 30 KB from CSV", shape, "csv")
    _sync_postgres(sitting, "Texts of 30 KB from PostgreSQL", shape)


def files(sitting):
    count = sitting.size(5000)
    (shape := Shape.mixed(count * 20)).write_parts(folder := sitting.folder(), count)
    _sync(sitting, f"{count:,} CSV files of 20 rows", shape, _files(folder), {"data": {"path": "*.csv"}})


def tables(sitting):
    count = sitting.size(200)
    shape, names = Shape.mixed(count * 100), [f"part{number}" for number in range(count)]
    shape.write_parts(folder := sitting.folder(), count)
    with psycopg.connect(url := sitting.database(), autocommit=True) as database:
        for name in names:
            database.execute(_create(shape).replace("data", name))
            with database.cursor().copy(f"copy {name} from stdin csv header") as copy:
                copy.write((folder / f"{name}.csv").read_bytes())
    source = {"kind": "postgres", "url": url}
    _sync(sitting, f"{count:,} PostgreSQL tables of 100 rows", shape, source, {name: {} for name in names})


def xlsx(sitting):
    _sync_file(sitting, "From XLSX", Shape.mixed(sitting.size(25_000)), "xlsx")


def jsonl(sitting):
    _sync_file(sitting, "From JSON Lines", Shape.mixed(sitting.size(250_000)), "jsonl")


def parquet(sitting):
    _sync_file(sitting, "From Parquet", Shape.mixed(sitting.size(500_000)), "parquet")


def mysql(sitting):
    (shape := Shape.mixed(sitting.size(150_000))).write(path := sitting.folder() / "data.csv")
    with mariadb_server() as port, connect(port, local_infile=True) as database, database.cursor() as cursor:
        cursor.execute("create database shop")
        cursor.execute("use shop")
        cursor.execute(_create(shape).replace("TIMESTAMP", "datetime"))
        cursor.execute(
            f"""load data local infile '{path}' into table data fields terminated by ',' enclosed by '"' ignore 1 lines
            ({", ".join(f"@{name}" for name in shape.names)})
            set {", ".join(f"{name} = nullif(@{name}, '')" for name in shape.names)}"""
        )
        source = {"kind": "mysql", "url": f"mysql://root@127.0.0.1:{port}/shop"}
        _sync(sitting, f"From MariaDB, {shape.rows:,} rows", shape, source, {"data": {}})


def destination(sitting):
    shape, ours, url = Shape.mixed(sitting.size(250_000)), sitting.tidemill(), sitting.database()
    shape.write(path := sitting.folder() / "data.parquet")
    sync = {"from": "source", "to": "target", "tables": {"data": {"path": path.name}}}
    connections = {"source": _files(path.parent), "target": {"kind": "postgres", "url": url}}
    ours.define(connections=connections, jobs={"work": {"sync": sync}})
    with ours.up():
        _runs(sitting, ours, f"From Parquet into PostgreSQL, {shape.rows:,} rows", shape.rows)
    with (
        psycopg.connect(url) as database,
        database.cursor().copy("copy raw.data to stdout csv header") as copy,
        (copied := path.with_suffix(".csv")).open("wb") as file,
    ):
        file.writelines(copy)
    shape.check_file(copied)


def _report(sitting, shape, format):
    ours, folder = sitting.tidemill(), sitting.folder()
    deliver = {"query": "from main.data", "format": format, "to": [{"via": "outbox", "path": f"report.{format}"}]}
    ours.define(connections={"outbox": _files(folder)}, jobs={"work": {"deliver": deliver}})
    with ours.up():
        ours.ask(f"create table main.data as {shape.sql}")
        _runs(sitting, ours, f"A report as {format.upper()}, {shape.rows:,} rows", shape.rows)
    return folder / f"report.{format}"


def report(sitting):
    shape = Shape.mixed(sitting.size(1_000_000))
    shape.check_file(_report(sitting, shape, "csv"))


def workbook(sitting):
    """A sheet holds little more than a million rows, whatever the scale."""
    shape = Shape.mixed(min(sitting.size(1_000_000), 1_000_000))
    with zipfile.ZipFile(_report(sitting, shape, "xlsx")) as book:
        sheet = book.read("xl/worksheets/sheet1.xml")
    _header, *ids = re.findall(rb'<c r="A\d+"[^>]*><v>(\d+)<', sheet)
    assert list(map(int, ids)) == list(range(shape.rows))
    shape.check_cells(sheet.count(b"<c ") - len(shape.names))
