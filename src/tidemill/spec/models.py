"""Models: named SELECTs in knowledge graphs."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tidemill.core.graph import Cycle, logical_order
from tidemill.spec import syntax
from tidemill.spec.base import Definition, Duration, Lookback, Mistake, Several, within
from tidemill.spec.checks import Checks
from tidemill.spec.connections.base import WAREHOUSE, Connection
from tidemill.spec.lineage import Catalog, qualified
from tidemill.spec.scope import Scope

# PostgreSQL cuts longer names.
MAX_NAME_BYTES = 63
# Databases that hold no models or caches, but answer a SELECT as the source of a sync.
READ_ONLY_KINDS = ("sqlite", "mysql")
RESERVED_SCHEMAS = ("_tidemill", "information_schema", "pg_catalog", "system", "temp", "warehouse")


class Cache(Definition):
    connection: str = WAREHOUSE
    schema_name: str | None = Field(None, alias="schema", description="Default: the model's knowledge graph")
    index: Several[str] = Field(default_factory=list, description="Columns, in the order that rows are stored by")
    partition: str | None = Field(None, description="A column; a refresh then replaces only some of its values")
    lookback: Lookback | None = Field(None, description="Before the latest partition: a duration, or a count")
    full_every: Duration | None = Field(None, description="Rebuilds everything this often")

    @model_validator(mode="after")
    def _needs_a_partition(self) -> Self:
        for key in ("lookback", "full_every"):
            if getattr(self, key) is not None and self.partition is None:
                raise Mistake(f"'{key}' is for incremental caches. Add 'partition', or remove it.", key)
        return self

    def table(self, model: str) -> str:
        graph, _, name = model.partition(".")
        return f"{self.schema_name or graph}.{name}".lower()


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Model(Definition):
    kind: Literal["mapping", "view"] = "view"
    description: str | None = None
    connection: str = Field(WAREHOUSE, description="Where its SQL runs")
    # The project reader fills `sql` from `file`, so every model that reaches a job has it.
    sql: str = ""
    file: str | None = None
    reads: Several[str] = Field(default_factory=list, description="Tables, as schema.table, besides those found")
    cache: Annotated[Cache | None, BeforeValidator(_switch)] = None
    checks: Checks | None = None

    def written(self) -> dict[str, Any]:
        """Where its SQL was kept is no part of it."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"file"})


def resolve_models(models: Mapping[str, Model], connections: Mapping[str, Connection]) -> dict[str, Model]:
    """Checks names, SQL and references, and completes `reads`. A `Mistake`'s place starts with the model's name."""
    scope = Scope("", "", connections, models)
    resolved, taken = {}, dict[str, str]()
    for name, model in models.items():
        with within(name):
            _check_name(name, model, taken)
            resolved[name] = _resolve(model, scope)
    catalog = Catalog(resolved)
    try:
        logical_order({name: catalog.models_read(name) for name in resolved})
    except Cycle as cycle:
        alone = "A model cannot read itself. Give it a name that differs from the table's."
        raise Mistake(alone if len(set(cycle.names)) == 1 else str(cycle), cycle.names[0], "sql") from None
    return resolved


def _check_name(name: str, model: Model, taken: dict[str, str]) -> None:
    places = {name.lower()}
    _check_table(name, "Write it like sales.daily: a knowledge graph, a dot and a name.")
    if cache := model.cache:
        with within("cache", "schema"):
            _check_table(cache.table(name), "Use letters, digits, '_' and '-'.")
        places |= {qualified(cache.table(name), cache.connection), qualified(name, cache.connection)}
    for place in places:
        if (other := taken.setdefault(place, name)) != name:
            raise Mistake(f"'{name}' and '{other}' would both be stored as {place}. Rename one.")


def _check_table(name: str, hint: str) -> None:
    if not re.fullmatch(r"\w[\w-]*\.\w[\w-]*", name):
        raise Mistake(f"'{name}' cannot name a model. {hint}")
    if max(len(part.encode()) for part in name.split(".")) > MAX_NAME_BYTES:
        raise Mistake(f"'{name}' is too long. Each part may have {MAX_NAME_BYTES} bytes.")
    if (schema := name.partition(".")[0].lower()) in RESERVED_SCHEMAS:
        raise Mistake(f"The schema '{schema}' is reserved. Choose another name.")


def _resolve(model: Model, scope: Scope) -> Model:
    connection = scope.connections.get(model.connection)
    if connection is None or connection.kind not in READ_ONLY_KINDS:
        connection = scope.connection(model.connection, "warehouse", "connection")
    elif model.kind != "mapping":
        raise Mistake(f"Only a mapping can select from '{model.connection}'. Add 'kind: mapping'.", "connection")
    elif model.checks and not model.cache:
        raise Mistake(f"A mapping on '{model.connection}' is checked in its cache. Add 'cache: {{}}'.", "checks")
    dialect = syntax.dialect_of(connection)
    with within("sql"):
        syntax.only_query(model.sql, dialect)
        if found_parameter := syntax.parameter_in(model.sql, dialect):
            name, line = found_parameter
            raise Mistake(f"A model is read outside runs too, so it cannot use {name}. Use a 'sql' step.", line)
    checked_in = dialect
    if model.cache:
        checked_in = syntax.dialect_of(scope.connection(model.cache.connection, "warehouse", "cache", "connection"))
    for rules in model.checks.groups if model.checks else ():
        for title, sql in rules.sql.items():
            with within("checks", *(() if rules is model.checks else ("warn",)), "sql", title):
                syntax.only_query(sql, checked_in)
    found = [mention.name for mention in syntax.mentions(model.sql, dialect)]
    reads = {name if ":" in name else qualified(name, model.connection) for name in (*model.reads, *found)}
    return model.model_copy(update={"reads": sorted(reads)})
