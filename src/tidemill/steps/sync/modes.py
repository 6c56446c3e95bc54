"""Replace, append and by_day. Without a key, rows are compared by all their values, and repeats are counted."""

from tidemill.connectors.source import Days
from tidemill.core.errors import TidemillError
from tidemill.steps.sync.days import condition, runs_of
from tidemill.steps.sync.incoming import Incoming
from tidemill.steps.sync.loading import Load, listed
from tidemill.steps.sync.ranges import discarded_fetch
from tidemill.steps.sync.records import Loaded
from tidemill.steps.sync.shaping import find_column, require_column
from tidemill.warehouse.protocol import literal, quote


def replace(load: Load) -> Loaded:
    if load.dialect.columnar or not load.stored:
        return Loaded(rows=load.create(load.rows), replaced="all")
    # In place, so that its views, grants and indexes stay, and readers see the old rows until the commit.
    load.alter(dropped=load.layout.absent)
    load.warehouse.execute(f"delete from {load.target}")
    return Loaded(rows=load.insert(f"({load.rows})", load.incoming.data), replaced="all")


def append(load: Load) -> Loaded:
    if not load.stored:
        return Loaded(rows=load.create(load.rows))
    load.alter()
    deleted = _take_back(load)
    if not load.table.cursor and load.destination.name not in load.fetched.overlaps:
        return Loaded(rows=load.insert(f"({load.rows})", load.incoming.data), deleted=deleted)
    compared = _telling_columns(load)
    with load.temporary("new_rows", load.rows, load.incoming.data):
        filled = _fill(load, compared)
        stored = f"(select * from {load.target} where {load.could_be_equal})"
        return Loaded(rows=filled + load.insert(_surplus(load, "new_rows", stored, compared)), deleted=deleted)


def by_day(load: Load) -> Loaded:
    fetched, asked, zone = load.fetched, load.fetched.asked, load.context.order.timezone
    name = require_column(load.table.day or "", "day", load.table, load.types)
    column, kind = quote(name), load.types[name]
    days = condition(column, kind, runs_of(fetched.days), zone)
    if load.table.enrich and load.count(f"({load.rows}) as s where {days} is not true", load.incoming.data):
        raise TidemillError(f"'enrich' moves rows to other days than those fetched. Leave '{name}' as it is.")
    if not load.stored:
        return Loaded(rows=load.create(load.rows), replaced=fetched.days)
    load.alter()
    if fetched.narrowed and asked.first_day:
        silent = f"({condition(column, kind, [Days(asked.first_day, asked.last_day)], zone)} and not {days})"
        if load.table.allow_empty:
            days = f"({days} or {silent})"
        elif kept := load.count(f"{load.target} where {silent}"):
            load.layout.changes.append(
                f"{load.destination.label}: Some days came back without rows, so their {kept:,} stored rows were kept. "
                "To empty such days, set allow_empty: true."
            )
    with load.temporary("new_rows", load.rows, load.incoming.data):
        compared = list(load.types)
        stored = f"(select {_row_id(load)} as _row, * from {load.target} where {days})"
        deleted = _delete(load, _surplus(load, stored, "new_rows", compared))
        written = load.insert(_surplus(load, "new_rows", stored, compared))
    return Loaded(rows=written, deleted=deleted, replaced=fetched.days)


def _surplus(load: Load, rows: str, others: str, columns: list[str], *, matched: bool = False) -> str:
    """The rows that have no counterpart among the others or, with `matched`, those that have one."""
    identity = load.dialect.identity(listed(columns))
    return f"""(select s.* from (
            select *, {identity} as _identity, row_number() over (partition by {identity}) as _copy from {rows} as s
        ) as s left join (
            select {identity} as _identity, count(*) as _copies from {others} as t group by 1
        ) as t on s._identity {load.dialect.same} t._identity
        where _copy {"<=" if matched else ">"} coalesce(_copies, 0))"""


def _row_id(load: Load) -> str:
    if not load.dialect.columnar:
        return "(tableoid, ctid)::text"
    if find_column("rowid", load.table, [*load.stored, *load.types]):
        raise TidemillError("A column named 'rowid' is in the way in this mode. Give it another name with 'renamed'.")
    return "rowid"


def _delete(load: Load, rows: str) -> int:
    return load.warehouse.execute(f"delete from {load.target} where {_row_id(load)} in (select _row from {rows} as s)")


def _telling_columns(load: Load) -> list[str]:
    """Those by which a row is known again. What `enrich` adds may differ each time."""
    known = [column for column in load.types if column not in load.layout.added]
    if load.table.key and load.table.cursor:
        named = [load.column(name) for name in (*load.table.key, load.table.cursor)]
        if all(name in known for name in named):
            return [column for column in known if column in named]
    fetched = [column for column in known if find_column(column, load.table, load.fetched.columns)]
    return fetched or known or list(load.types)


def _fill(load: Load, compared: list[str]) -> int:
    """Gives old rows their values in new columns, where only one fetched row can be theirs."""
    if not (load.layout.added and load.fetched.complete):
        return 0
    identity = load.dialect.identity(listed(compared))
    values = ", ".join(f"{column} = s.{column}" for column in listed(load.layout.added))
    return load.warehouse.execute(
        f"""update {load.target} as t set {values}
        from (select *, count(*) over (partition by {identity}) as _copies from new_rows) as s
        where _copies = 1 and {load.same(compared)}"""
    )


def _take_back(load: Load) -> int:
    """In a refetch, removes the rows that the discarded run appended."""
    order = load.context.order
    outputs = order.arguments.get("refetch", {})
    if not (discarded := discarded_fetch(load.step, order)) or not outputs.get(order.step, {}).get("rows"):
        return 0
    names = outputs.get(f"{load.step.name}.enrich", {}).get("files", discarded.files)
    files = load.context.files(names, discarded.run)
    if not all(path.exists() for path in files):
        raise TidemillError("The old run's extract is no longer kept, so its rows cannot be found and replaced.")
    old = Incoming(load.dialect, files, name="discarded_rows")
    compared = [column for column in load.types if find_column(column, load.table, old.types)]
    with load.temporary("old_rows", old.select({column: load.types[column] for column in compared}), old.data):
        rows = "old_rows"
        if (cursor := load.column(load.table.cursor)) and (start := discarded.started_at):
            # Rows up to the cursor that it started from are those of earlier runs.
            rows = f"(select * from old_rows where {quote(cursor)} > {literal(start.text)})"
        stored = f"(select {_row_id(load)} as _row, * from {load.target})"
        return _delete(load, _surplus(load, stored, rows, compared, matched=True))
