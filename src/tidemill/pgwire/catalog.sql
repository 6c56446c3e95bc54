-- PostgreSQL's catalog, made from DuckDB's. A query is given the relations that it names, and those that they name.
-- Each needs only earlier ones. Names that start with an underscore are ours.

_schemas as (
    select oid + 100000 as oid, schema_name from duckdb_schemas()
    where database_name = current_database() and schema_name != '_tidemill'
);

_relations as (
    select table_oid + 100000 as _oid, schema_oid + 100000 as _schema, schema_name, table_name as _name, _kind, comment,
        column_count, estimated_size, _sql
    from (
        select database_name, table_oid, schema_oid, schema_name, table_name, 'r' as _kind, comment, column_count,
            estimated_size, null as _sql
        from duckdb_tables()
        union all
        select database_name, view_oid, schema_oid, schema_name, view_name, 'v', comment, column_count, -1,
            regexp_replace(sql, '(?is)^.*? AS ', '')
        from duckdb_views() where not internal
    )
    where database_name = current_database() and schema_name != '_tidemill'
);

_keys as (
    select constraint_index + 1000000000 as _oid, table_oid + 100000 as _table, schema_oid + 100000 as _schema,
        constraint_name as _name, constraint_text as _sql, lower(constraint_type[1]) as _kind,
        list_transform(constraint_column_indexes, lambda n: (n + 1)::smallint) as _columns,
        'CREATE UNIQUE INDEX ' || constraint_name || ' ON ' || schema_name || '.' || table_name || ' USING btree ('
            || array_to_string(constraint_column_names, ', ') || ')' as _index
    from duckdb_constraints()
    where database_name = current_database() and schema_name != '_tidemill'
        and constraint_type in ('PRIMARY KEY', 'UNIQUE', 'CHECK')
);

_columns as (
    select *, table_oid + 100000 as _table, {type_of_column} as _type,
        case when data_type like 'DECIMAL(%)' then (numeric_precision << 16) + numeric_scale + 4 else -1 end as _modifier
    from duckdb_columns()
    where database_name = current_database() and schema_name != '_tidemill' and not internal
);

_comments as (
    select _oid, 0 as _column, comment as _text from _relations where comment is not null
    union all select _table, column_index, comment from _columns where comment is not null
);

pg_namespace as (
    select oid, schema_name as nspname, 10 as nspowner, null::text[] as nspacl from _schemas
    union all values (11, 'pg_catalog', 10, null), (12, 'information_schema', 10, null)
);

pg_class as (
    select oid, relname, relnamespace, relkind, relnatts, reltuples, 10 as relowner, 'p' as relpersistence,
        case relkind when 'r' then 2 when 'i' then 403 else 0 end as relam, 0 as reltype, 0 as reloftype,
        0 as reltablespace, 0 as reltoastrelid, 0 as relpages, 'd' as relreplident,
        (select count(*) from _keys where _table = oid and _kind = 'c') as relchecks,
        oid in (select _table from _keys where _kind != 'c') as relhasindex,
        false as relhasrules, false as relhastriggers, false as relhassubclass, false as relrowsecurity,
        false as relforcerowsecurity, false as relispartition, false as relisshared, true as relispopulated,
        null::text[] as relacl, null::text[] as reloptions, null::text as relpartbound
    from (
        select _oid, _name, _schema, _kind, column_count, estimated_size::float from _relations
        union all select _oid, _name, _schema, 'i', len(_columns), 0 from _keys where _kind != 'c'
    ) as found (oid, relname, relnamespace, relkind, relnatts, reltuples)
);

pg_type as (
    select oid, typname, typlen, typcategory, typelem, typarray, 11 as typnamespace, 10 as typowner, 'b' as typtype,
        ',' as typdelim, 0 as typrelid, 0 as typbasetype, -1 as typtypmod, 0 as typndims, 0 as typcollation,
        false as typnotnull, true as typisdefined, null::text as typdefault,
        case typelem when 0 then typname || 'in' else 'array_in' end as typinput,
        case typelem when 0 then typname || 'recv' else 'array_recv' end as typreceive
    from (values {types}) as known (oid, typname, typlen, typcategory, typelem, typarray)
);

pg_attribute as (
    select _table as attrelid, column_name as attname, column_index::smallint as attnum, _type as atttypid,
        _modifier as atttypmod, -1 as attlen, not is_nullable as attnotnull, column_default is not null as atthasdef,
        false as attisdropped, true as attislocal, 0 as attcollation, 0 as attndims, 0 as attinhcount, '' as attidentity,
        '' as attgenerated, '' as attcompression, 'p' as attstorage, -1 as attstattarget, null::text[] as attacl,
        null::text[] as attoptions, null::text[] as attfdwoptions
    from _columns
);

pg_attrdef as (
    select _table * 2000 + column_index as oid, _table as adrelid, column_index as adnum, column_default as adbin
    from _columns where column_default is not null
);

pg_description as (select _oid as objoid, 1259 as classoid, _column as objsubid, _text as description from _comments);

pg_constraint as (
    select _oid as oid, _name as conname, _schema as connamespace, _kind as contype, _table as conrelid, 0 as contypid,
        case when _kind = 'c' then 0 else _oid end as conindid, 0 as conparentid, 0 as confrelid, _columns as conkey,
        null::smallint[] as confkey, false as condeferrable, false as condeferred, true as convalidated,
        true as conislocal, 0 as coninhcount, false as connoinherit, false as conperiod, true as conenforced,
        'a' as confupdtype, 'a' as confdeltype, 's' as confmatchtype
    from _keys
);

pg_index as (
    select _oid as indexrelid, _table as indrelid, len(_columns) as indnatts, len(_columns) as indnkeyatts,
        _columns as indkey, list_transform(_columns, lambda n: 0) as indoption, indoption as indclass,
        indoption as indcollation, true as indisunique, _kind = 'p' as indisprimary, false as indisclustered,
        true as indisvalid, true as indisready, false as indisreplident, false as indisexclusion,
        null::text as indexprs, null::text as indpred
    from _keys where _kind != 'c'
);

pg_am as (select * from (values (2, 'heap', 't'), (403, 'btree', 'i')) as methods (oid, amname, amtype));

pg_database as (
    select 1 as oid, {database} as datname, 10 as datdba, 6 as encoding, 'C' as datcollate, 'C' as datctype,
        false as datistemplate, true as datallowconn, 0 as dattablespace, null::text[] as datacl
);

pg_roles as (
    select 10 as oid, {user} as rolname, false as rolsuper, true as rolinherit, false as rolcreaterole,
        false as rolcreatedb, true as rolcanlogin, -1 as rolconnlimit, null::timestamptz as rolvaliduntil,
        false as rolreplication, false as rolbypassrls
);

pg_user as (select rolname as usename, oid as usesysid, false as usesuper, false as usecreatedb from pg_roles);

pg_settings as (select * from (values {settings}) as settings (name, setting));

pg_tables as (
    select schema_name as schemaname, _name as tablename, {user} as tableowner from _relations where _kind = 'r'
);

pg_views as (
    select schema_name as schemaname, _name as viewname, {user} as viewowner, _sql as definition
    from _relations where _kind = 'v'
);

information_schema_schemata as (
    select {database} as catalog_name, schema_name, {user} as schema_owner from _schemas
);

information_schema_tables as (
    select {database} as table_catalog, schema_name as table_schema, _name as table_name,
        case _kind when 'r' then 'BASE TABLE' else 'VIEW' end as table_type
    from _relations
);

information_schema_columns as (
    select {database} as table_catalog, schema_name as table_schema, table_name, column_name,
        column_index as ordinal_position, column_default, case when is_nullable then 'YES' else 'NO' end as is_nullable,
        case when typelem = 0 then {name_of_type} else 'ARRAY' end as data_type, character_maximum_length,
        numeric_precision, numeric_precision_radix, numeric_scale, null::int as datetime_precision,
        'pg_catalog' as udt_schema, typname as udt_name
    from _columns join pg_type on oid = _type
);

-- What the warehouse has none of.

pg_matviews as (select '' as schemaname, '' as matviewname, '' as matviewowner, '' as definition where false);
pg_auth_members as (select 0 as roleid, 0 as member where false);
pg_collation as (select 0 as oid, '' as collname, 0 as collnamespace where false);
pg_tablespace as (select 0 as oid, '' as spcname where false);
pg_opclass as (select 0 as oid, '' as opcname, true as opcdefault where false);
pg_enum as (select 0 as oid, 0 as enumtypid, 0.0 as enumsortorder, '' as enumlabel where false);
pg_range as (select 0 as rngtypid, 0 as rngsubtype, 0 as rngmultitypid where false);
pg_extension as (select 0 as oid, '' as extname, '' as extversion, 0 as extnamespace where false);
pg_inherits as (select 0 as inhrelid, 0 as inhparent, 0 as inhseqno, false as inhdetachpending where false);
pg_rewrite as (select 0 as oid, '' as rulename, 0 as ev_class, '' as ev_enabled where false);
pg_depend as (select 0 as classid, 0 as objid, 0 as refclassid, 0 as refobjid, 0 as refobjsubid, '' as deptype where false);
pg_proc as (
    select 0 as oid, '' as proname, 0 as pronamespace, 0 as proowner, '' as prokind, 0 as prorettype, false as proretset
    where false
);
pg_sequence as (
    select 0 as seqrelid, 0 as seqtypid, 0 as seqstart, 0 as seqincrement, 0 as seqmax, 0 as seqmin, 0 as seqcache,
        false as seqcycle
    where false
);
