"""PostgreSQL's catalog relations and functions, in DuckDB's SQL."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tidemill.pgwire.settings import VERSION
from tidemill.pgwire.types import TYPES
from tidemill.warehouse.protocol import literal

_SOURCE = re.sub(r"--.*", "", Path(__file__).with_name("catalog.sql").read_text())
# Each on one line, so that an error in the user's SQL keeps its line.
RELATIONS = {part.split()[0]: " ".join(part.split()) for part in _SOURCE.split(";") if part.strip()}
# psql asks after these in SQL that DuckDB cannot bind, and the warehouse has none.
ABSENT = {"pg_policy", "pg_statistic_ext", "pg_publication", "pg_trigger"}
CLASSES = {"pg_class": 1259, "pg_type": 1247, "pg_proc": 1255, "pg_namespace": 2615, "pg_constraint": 2606}

_NAMES = " ".join(
    f"when {t.oid} then '{t.words or t.name}' when {t.array_oid} then '{t.words or t.name}[]'" for t in TYPES.values()
)
_SIZE = (
    "case when {0} = 1700 and {1} > 0 then '(' || (({1} - 4) >> 16) || ',' || (({1} - 4) & 65535) || ')' else '' end"
)
_VISIBLE = "(select _oid from _relations where schema_name = 'main')"
# `{0}` and so on are the arguments.
FUNCTIONS = {
    "version": literal(f"PostgreSQL {VERSION} (Tidemill, on DuckDB)"),
    "current_database": "{database}",
    "pg_get_userbyid": "{user}",
    "current_setting": "coalesce("
    "(select _value from (from pg_settings) as s (_name, _value) where _name = lower({0})), "
    "(select _value from (from duckdb_settings()) as s (_name, _value) where _name = lower({0})))",
    "to_regtype": "(select _oid from (from pg_type) as t (_oid, _name) where _name = {0})",
    "current_schemas": "(case when {0} then ['pg_catalog', 'main'] else ['main'] end)",
    "format_type": f"(case {{0}} {_NAMES} end || {_SIZE})",
    "pg_table_is_visible": f"({{sees_all}} or {{0}} in {_VISIBLE})",
    "pg_get_expr": "({0})::text",
    "pg_get_viewdef": "(select _sql from (select _oid, _sql from _relations) where _oid = {0})",
    "pg_get_constraintdef": "(select _sql from _keys where _oid = {0})",
    "pg_get_indexdef": "(select _index from _keys where _oid = {0})",
    "obj_description": "(select _text from _comments where _oid = {0} and _column = 0)",
    "col_description": "(select _text from _comments where _oid = {0} and _column = {1})",
    "_pg_expandarray": "unnest(list_transform({0}, lambda _x, _n: struct_pack(x := _x, n := _n)))",
    "pg_partition_ancestors": "({0})::bigint",
    "array_upper": "len({0})",
    "array_lower": "1",
    "json_build_object": "json_object({all})",
    "quote_ident": """(case when regexp_full_match({0}, '[a-z_][a-z0-9_]*') then {0} """
    """else '"' || replace({0}, '"', '""') || '"' end)""",
    "pg_encoding_to_char": "'UTF8'",
    "pg_is_in_recovery": "false",
    "pg_backend_pid": "0",
    **dict.fromkeys(("pg_type_is_visible", "pg_function_is_visible", "pg_collation_is_visible", "pg_has_role"), "true"),
    **{f"has_{thing}_privilege": "true" for thing in ("table", "schema", "database", "column", "any_column")},
    **{f"pg_{thing}_size": "null::bigint" for thing in ("table", "relation", "total_relation", "indexes", "database")},
    **dict.fromkeys(("pg_get_serial_sequence", "pg_get_partkeydef", "shobj_description"), "null::text"),
    **dict.fromkeys(("pg_get_function_result", "pg_get_function_arguments", "pg_get_ruledef"), "null::text"),
}
WORDS = {"current_user": "{user}", "session_user": "{user}", "current_catalog": "{database}"}


def _type_of_column() -> str:
    """As `types.column_of` would have it."""
    base = "regexp_extract(data_type, '^[^(\\[]+')"
    nested = f"{base} in ('STRUCT', 'MAP', 'UNION') or regexp_matches(data_type, '\\]\\[\\d*\\]$')"
    known = [(name, kind) for kind in TYPES.values() for name in kind.duckdb]
    scalars = " ".join(f"when '{name}' then {kind.oid}" for name, kind in known)
    arrays = " ".join(f"when '{name}' then {kind.array_oid}" for name, kind in known)
    return (
        f"case when {nested} then {TYPES['json'].oid} "
        f"when data_type like '%]' then case {base} {arrays} else {TYPES['text'].array_oid} end "
        f"else case {base} {scalars} else {TYPES['text'].oid} end end"
    )


def with_clause(named: Iterable[str], user: str, database: str, settings: Mapping[str, str]) -> str:
    """These relations, and those that they need."""
    wanted = set(named)
    for name, sql in reversed(RELATIONS.items()):
        if name in wanted:
            wanted |= RELATIONS.keys() & re.findall(r"(?:from|join) (\w+)", sql)
    types = (
        f"({t.oid}, '{t.name}', {t.size}, '{t.category}', 0, {t.array_oid}), "
        f"({t.array_oid}, '_{t.name}', -1, 'A', {t.oid}, 0)"
        for t in TYPES.values()
    )
    return ", ".join(sql for name, sql in RELATIONS.items() if name in wanted).format(
        user=literal(user),
        database=literal(database),
        settings=", ".join(f"({literal(name)}, {literal(value)})" for name, value in settings.items()),
        types=", ".join(types),
        type_of_column=_type_of_column(),
        name_of_type=f"case _type {_NAMES} end",
    )
