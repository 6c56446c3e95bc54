"""Replaces a PostgreSQL table or view, and carries over its grants and the views on it.

A view follows its table through a rename and keeps it from being dropped, so views are dropped and made again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tidemill.connectors.postgres.link import Link
from tidemill.core.errors import TidemillError
from tidemill.warehouse.protocol import SqlError, Table, literal
from tidemill.warehouse.records import Record

VIEWS = """
    with recursive above (id, depth) as (
        select to_regclass({})::oid, 0
        union
        select r.ev_class, depth + 1 from above
        join pg_depend d on d.refobjid = above.id and d.refclassid = 'pg_class'::regclass
            and d.classid = 'pg_rewrite'::regclass
        join pg_rewrite r on r.oid = d.objid and r.ev_class <> above.id
        join pg_class v on v.oid = r.ev_class and v.relkind = 'v' where depth < 1000
    )
    select nspname::text, relname::text, pg_get_viewdef(c.oid), array_to_string(reloptions, ', ')
    from (select id, max(depth) as depth from above where depth > 0 group by id) as found
    join pg_class c on c.oid = id join pg_namespace n on n.oid = relnamespace order by depth"""
# Statements that give a new object of this name what the present one has.
TRAPPINGS = """
    select format('grant %s%s on %s to %s%s', privilege_type, columns, c.oid::regclass,
        case grantee when 0 then 'public' else grantee::regrole::text end,
        case when is_grantable then ' with grant option' end)
    from pg_class c, lateral (
        select '' as columns, relacl as acl
        union all select format(' (%I)', attname), attacl from pg_attribute where attrelid = c.oid and not attisdropped
    ) as lists, aclexplode(acl)
    where c.oid = to_regclass({0}) and grantee <> relowner
    union all
    select format('comment on view %s is %L', oid::regclass, obj_description(oid, 'pg_class'))
    from pg_class where oid = to_regclass({0}) and relkind = 'v' and {1} and obj_description(oid, 'pg_class') <> ''
    union all
    select format('alter view %s owner to %s', oid::regclass, relowner::regrole)
    from pg_class where oid = to_regclass({0}) and relkind = 'v' and {1}
        and pg_get_userbyid(relowner) <> current_user"""


@contextmanager
def set_aside(
    link: Link, table: Table, present: str | None, records: Callable[[list[str]], dict[str, Record]]
) -> Iterator[None]:
    """Drops the views on `table`, and the table or view itself if `present` says which it is."""
    while True:
        with _turn(link):
            # Two tables may share a view. It is given up between turns: the reader that we wait for may want it.
            link.run("select pg_advisory_xact_lock(hashtextextended('tidemill views', 0))")
            views = [(Table(*row[:2]), row[2], row[3]) for row in link.rows(VIEWS.format(literal(table.sql)))]
            trappings = {view: _trappings(link, view, whole=True) for view, *_ in views}
            grants = _trappings(link, table, whole=False) if present else []
            known = records([str(view) for view, *_ in views]) if views else {}
            drops = [f"drop view {view.sql}" for view, *_ in reversed(views)]
            link.run("; ".join([*drops, f"drop {present} {table.sql}" if present else "select"]))
            break
    yield
    for grant in grants:
        _problem(link, grant)  # its column may be gone
    for view, definition, options in views:
        # A model's own SQL, so that its `*` follows the table's columns.
        own = known.get(str(view), Record()).view
        with_options = f" with ({options})" if options else ""
        if not (problem := _problem(link, f"create view {view.sql}{with_options} as {own or definition}")):
            for statement in trappings[view]:
                if (refused := _problem(link, statement)) and statement.startswith("alter"):
                    raise TidemillError(f"The view {view} reads {table} and cannot be made again: {refused}")
        elif not own:  # a model that no longer fits says so when it is read
            raise TidemillError(f"The view {view} would break, so {table} was left as it is: {problem}")


def _trappings(link: Link, table: Table, *, whole: bool) -> list[str]:
    return [row[0] for row in link.rows(TRAPPINGS.format(literal(table.sql), whole))]


@contextmanager
def _turn(link: Link) -> Iterator[None]:
    """Is undone, and passed over, if it must wait: readers should neither queue behind it nor deadlock with it."""
    try:
        with attempt(link):
            link.run("set local lock_timeout = '300ms'")
            yield
            link.run("set local lock_timeout to default")
    except SqlError as error:
        if "lock timeout" not in error.problem and "deadlock detected" not in error.problem:
            raise SqlError(error.problem) from None
        link.run("select pg_sleep(0.1)")


@contextmanager
def attempt(link: Link) -> Iterator[None]:
    """The transaction outlives a statement that fails in this block."""
    link.run("savepoint attempt")
    try:
        yield
    except SqlError:
        link.run("rollback to attempt; release attempt")
        raise
    link.run("release attempt")


def _problem(link: Link, sql: str) -> str:
    """Empty if the statement works. The transaction goes on either way."""
    try:
        with attempt(link):
            link.run(sql)
    except SqlError as error:
        if error.cancelled:
            raise
        return error.problem
    return ""
