"""Merge: the newest row of each key wins, and rows deleted at the source follow."""

from collections.abc import Iterable

from tidemill.core.errors import TidemillError
from tidemill.steps.sync.drift import rebuild_command
from tidemill.steps.sync.incoming import Incoming
from tidemill.steps.sync.loading import Load, listed
from tidemill.steps.sync.records import Loaded
from tidemill.steps.sync.shaping import require_column
from tidemill.steps.sync.types import ZONED
from tidemill.warehouse.protocol import Data, quote

DELETED_AT = "_deleted_at"
# Fewer rows than this are not "most of a table", unless they are all of it.
MASS = 10
MANY = 100_000


def same_key(key: Iterable[str]) -> str:
    return " and ".join(f"s.{column} = t.{column}" for column in listed(key))


def merge(load: Load) -> Loaded:
    key = [require_column(name, "key", load.table, load.types) for name in load.table.key]
    if load.table.on_delete == "mark" or DELETED_AT in load.stored:
        load.types[DELETED_AT] = ZONED
        if DELETED_AT in load.stored:
            load.layout.absent.remove(DELETED_AT)
        else:
            load.layout.added.append(DELETED_AT)
    if not load.stored:
        rows = load.create(_newest(load, key))
        _refuse_null_keys(load, key, load.target)
        return Loaded(rows=rows)
    load.alter()
    if load.redefined and (repeated := _repeated(load, key, load.target)):
        raise TidemillError(
            f"{load.destination.label} already has several rows for {repeated:,} of its keys, so it cannot be merged "
            f"into. Check 'key', or start afresh with {rebuild_command(load.context.order.job, load.step.name)}."
        )
    deleted = _delete_missing(load, key)
    written = 0
    if load.incoming.rows:
        with load.temporary("changed_rows", _changed(load, key), load.incoming.data) as written:
            if written:
                _refuse_null_keys(load, key, "changed_rows")
                _write(load, key)
    return Loaded(rows=written + (deleted if load.table.on_delete == "mark" else 0), deleted=deleted)


def _newest(load: Load, key: list[str]) -> str:
    if load.fetched.unique and not load.table.enrich:
        return load.rows
    # Ranking holds every row in memory, and counting only the keys.
    if load.incoming.rows > MANY and not _repeated(load, key, f"({load.rows})", load.incoming.data):
        return load.rows
    cursor = load.column(load.table.cursor)
    order = f"{quote(cursor)} desc nulls last, " if cursor else ""
    return f"""select {", ".join(listed(load.types))} from (
        select *, row_number() over (partition by {", ".join(listed(key))} order by {order}_position desc) as _rank
        from (select *, row_number() over () as _position from ({load.rows}) as s) as s
    ) as s where _rank = 1"""


def _repeated(load: Load, key: list[str], rows: str, data: Data | None = None) -> int:
    return load.count(f"(select 1 from {rows} as s group by {', '.join(listed(key))} having count(*) > 1) as s", data)


def _changed(load: Load, key: list[str]) -> str:
    stored = f"(select * from {load.target} where {load.could_be_equal})"
    sql = f"""select s.* from ({_newest(load, key)}) as s
        left join {stored} as t on {same_key(key)} and {load.same(load.types)} where t.{quote(key[0])} is null"""
    cursor = load.column(load.table.cursor)
    if cursor and not load.table.is_database:
        # A database has the truth whatever its cursor says, but an old file may come late.
        later = f"t.{quote(cursor)} > s.{quote(cursor)}"
        sql += f" and not exists (select 1 from {load.target} as t where {same_key(key)} and {later})"
    return sql


def _write(load: Load, key: list[str]) -> None:
    if load.dialect.columnar and not load.layout.absent:
        load.warehouse.execute(f"delete from {load.target} as t using changed_rows as s where {same_key(key)}")
        load.insert("changed_rows")
        return
    if values := [f"{column} = s.{column}" for column in listed(c for c in load.types if c not in key)]:
        update = f"update {load.target} as t set {', '.join(values)} from changed_rows as s where {same_key(key)}"
        load.warehouse.execute(update)
    known = f"select 1 from {load.target} as t where {same_key(key)}"
    load.insert(f"(select * from changed_rows as s where not exists ({known}))")


def _refuse_null_keys(load: Load, key: list[str], rows: str) -> None:
    for column in key:
        if load.count(f"{rows} where {quote(column)} is null"):
            raise TidemillError(
                f"A row has no value in the key '{column}', so it cannot be merged. Nothing was loaded."
            )


def _delete_missing(load: Load, key: list[str]) -> int:
    if load.table.on_delete == "keep":
        return 0
    types = {column: load.types[column] for column in key}
    arrived, data = f"({load.incoming.select(types)})", load.incoming.data

    def lacks(keys: str) -> str:
        return f"not exists (select 1 from {keys} as s where {same_key(key)})"

    if load.fetched.complete:
        return _delete(load, lacks(arrived), [load.incoming])
    gone, inputs = [], []
    if load.fetched.keys:
        keys = Incoming(load.dialect, load.context.files([load.fetched.keys]), name="source_keys")
        gone.append(lacks(f"({keys.select(types)})"))
        inputs.append(keys)
    if load.table.enrich:
        files = load.context.files(load.fetched.files)
        raw = Incoming(load.dialect, files, name="raw_rows")
        if load.count(f"{arrived} as t where {lacks(f'({raw.select(types)})')}", {**data, **raw.data}):
            raise TidemillError("'enrich' changes the key, so deleted rows cannot be told apart. Set deletes: keep.")
        # A changed row that enriching now leaves out.
        gone.append(f"(not {lacks(f'({raw.select(types)})')} and {lacks(arrived)})")
        inputs += [raw, load.incoming]
    return _delete(load, " or ".join(gone), inputs) if gone else 0


def _delete(load: Load, gone: str, inputs: list[Incoming]) -> int:
    table, live = load.table, f"{quote(DELETED_AT)} is null" if DELETED_AT in load.types else "true"
    before = load.count(f"{load.target} where {live}")
    data: Data = {name: rows for incoming in inputs for name, rows in incoming.data.items()}
    change = f"update {load.target} as t set {quote(DELETED_AT)} = now()"
    change = change if table.on_delete == "mark" else f"delete from {load.target} as t"
    deleted = load.warehouse.execute(f"{change} where {live} and ({gone})", data=data)
    emptied = deleted == before and not load.incoming.rows
    allowed = table.allow_mass_delete or (emptied and table.allow_empty)
    if deleted * 2 > before and (deleted >= MASS or emptied) and not allowed:
        raise TidemillError(
            f"{deleted:,} of the {before:,} rows of {load.destination.label} are gone from the source. Nothing was "
            "changed. If they should go, set allow_mass_delete: true on the table; to keep them, set deletes: keep."
        )
    return deleted
