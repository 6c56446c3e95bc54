"""Whether a query's result is certain to be what it was, in a database where others can write unseen."""

import re
from collections.abc import Iterable

from tidemill.connectors.postgres.link import Link
from tidemill.warehouse.protocol import Table, literal

# A fingerprint reads the whole table. Past this, it could cost more than the build that it saves.
MAX_BYTES = 2**30
# Text that PostgreSQL reads as a time.
CLOCK_WORDS = re.compile(r"'\s*(now|today|tomorrow|yesterday)\b", re.IGNORECASE)
# Of the functions that hold still only within a statement, those that depend on no more than the session's settings.
BY_SETTINGS = (
    "^(date|time|interval|extract|make_|to_(char|date|timestamp|number|json)|concat|format$|json|row_to_json"
    "|array_to_|generate_series|overlaps|in_range|textanycat|anytextcat)"
)


def inputs(link: Link, sql: str) -> list[str] | None:
    """The tables that a SELECT reads. None if it may depend on anything else. It needs an open transaction."""
    # A view's stored tree has every name resolved, and every operator and cast as the function that it calls.
    link.run(f"create temp view tidemill_steady as select from ({sql}\n) as model")
    [(tree,)] = link.rows("select ev_action::text from pg_rewrite where ev_class = 'pg_temp.tidemill_steady'::regclass")
    link.run("drop view pg_temp.tidemill_steady")
    if CLOCK_WORDS.search(sql) or re.search(r"\{(SQLVALUEFUNCTION|TABLESAMPLECLAUSE)", tree):
        return None
    if link.rows(
        f"""select 1 from pg_proc where oid in ({_ids(tree, "funcid|opfuncid|aggfnoid|winfnoid")}) and not (
        pronamespace = 'pg_catalog'::regnamespace
        and (provolatile = 'i' or provolatile = 's' and proname ~ {literal(BY_SETTINGS)}))"""
    ):
        return None
    found = link.rows(
        f"""select nspname || '.' || relname, relkind in ('r', 'm') and not (relrowsecurity or relhassubclass)
        from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid in ({_ids(tree, "relid")})"""
    )
    return sorted(name for name, _ in found) if all(plain for _, plain in found) else None


def fingerprints(link: Link, names: Iterable[str]) -> dict[str, str | None]:
    return {name: _fingerprint(link, Table.named(name)) for name in names}


def _fingerprint(link: Link, table: Table) -> str | None:
    """Each row names the transaction that wrote it, so any insert, update or delete changes their count or sum."""
    found = link.rows(
        f"""select oid || ' ' || (select string_agg(xmin::text, ' ' order by attnum) from pg_attribute
        where attrelid = c.oid and attnum > 0) from pg_class c where oid = to_regclass({literal(table.sql)})
        and relkind in ('r', 'm') and has_table_privilege(oid, 'select') and pg_relation_size(oid) <= {MAX_BYTES}"""
    )
    if not found:
        return None
    marks = f"{literal(found[0][0])}, count(*), sum(hashtextextended(xmin::text, 0))"
    return str(link.rows(f"select md5(concat_ws(' ', {marks})) from {table.sql}")[0][0])


def _ids(tree: str, fields: str) -> str:
    return ", ".join({"0", *re.findall(rf":(?:{fields}) (\d+)", tree)})
