"""A job's `sync:`, and the fetch, enrich and transfer steps that it stands for."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, model_validator

from tidemill.spec import lineage, syntax
from tidemill.spec.base import Definition, Mistake, Name, Several, within
from tidemill.spec.connections.base import WAREHOUSE, Connection
from tidemill.spec.mistakes import mistakes
from tidemill.spec.retention import DEFAULT_RETENTION
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Shorthand, Step
from tidemill.spec.sync_tables import SyncTable, table_definition

# What `enrich` selects from.
EXTRACT = "extract"


class Retention(Definition):
    """An extract goes as soon as it is past any of these. Those of a table's newest fetch always stay."""

    days: int | None = Field(None, ge=1)
    fetches: int | None = Field(None, ge=1, description="For each table")
    extracts: int | None = Field(None, ge=1, description="For each table")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.days or self.fetches or self.extracts):
            raise Mistake("Give at least one of: days, fetches, extracts.")
        return self


def _by_name(tables: object) -> object:
    """`tables: [a, b]` means both with all the defaults."""
    names = [tables] if isinstance(tables, str) else tables
    return dict.fromkeys(names) if isinstance(names, list) and all(isinstance(n, str) for n in names) else tables


class Sync(Shorthand):
    source: str = Field(alias="from")
    to: Several[str] = Field(default_factory=lambda: [WAREHOUSE])
    schema_name: Name = Field("raw", alias="schema")
    # Checked when the sync is expanded: which keys a table has depends on the kind of the source.
    tables: Annotated[dict[Name, dict[str, Any] | None], BeforeValidator(_by_name)] = Field(min_length=1)
    retention: Retention = Field(default_factory=lambda: Retention(**DEFAULT_RETENTION))

    def expand(self, scope: Scope) -> dict[str, Step]:
        connection = scope.connection(self.source, "source", "from")
        for index, name in enumerate(self.to):
            scope.connection(name, ("warehouse", "folder"), "to", index)
            if name in self.to[:index]:
                raise Mistake(f"'{name}' is listed twice. Keep one.", "to", index)
        steps: dict[str, Step] = {}
        seen: dict[str, str] = {}
        for name, options in self.tables.items():
            with within("tables", name):
                if (other := seen.setdefault(name.lower(), name)) != name:
                    raise Mistake(f"'{other}' and '{name}' would be one table. Rename one.")
                if WAREHOUSE in self.to and f"{self.schema_name}.{name}".lower() in map(str.lower, scope.models):
                    raise Mistake(f"{self.schema_name}.{name} is also a model. Rename one, or set another 'schema'.")
                try:
                    table = table_definition(connection.kind).model_validate(options)
                except ValidationError as error:
                    raise mistakes(error)[0] from None
                table.check(name, connection)
                steps |= self._steps(name, table, connection, scope)
        return steps

    def _steps(self, name: str, table: SyncTable, connection: Connection, scope: Scope) -> dict[str, Step]:
        shared: dict[str, Any] = {
            "source": self.source,
            "source_kind": connection.kind,
            "schema_name": self.schema_name,
            "name": name,
            "table": table,
            "to": self.to,
        }
        fetch, enrich = f"{name}.fetch", f"{name}.enrich"
        with within("enrich"):
            dialect = syntax.dialect_of(scope.connections[WAREHOUSE])
            read = lineage.query_tables(table.enrich, scope.models, dialect) if table.enrich else ()
        steps: dict[str, Step] = {
            fetch: FetchStep(**shared),
            enrich: EnrichStep(**shared, needs=[fetch], reads=sorted(t for t in read if t.split(".")[-1] != EXTRACT)),
        }
        target = f"{self.schema_name}.{name}".lower()
        destinations: list[str | None] = [*self.to] or [None]
        for to in destinations:
            writes = [] if to is None else [lineage.qualified(target, to)]
            step = TransferStep(**shared, destination=to, needs=[fetch, enrich], writes=writes)
            steps[f"{name}.transfer.{to}" if len(self.to) > 1 else f"{name}.transfer"] = step
        return steps


class SyncStep(Step):
    if_interrupted = "repeat"

    source: str
    source_kind: str
    schema_name: str
    name: str
    table: SerializeAsAny[SyncTable]
    to: list[str]

    @model_validator(mode="before")
    @classmethod
    def _table_of_its_source(cls, data: Any) -> Any:
        return data | {"table": table_definition(data["source_kind"]).model_validate(data["table"])}

    @property
    def counts_rows(self) -> bool:
        return False


class FetchStep(SyncStep):
    kind = "fetch"
    runner = "tidemill.steps.sync.fetch:run"

    @property
    def connections(self) -> list[str]:
        return [self.source]

    @property
    def counts_rows(self) -> bool:
        return not self.to

    @property
    def summary(self) -> str:
        return f"{self.name} from {self.source}"


class EnrichStep(SyncStep):
    kind = "enrich"
    runner = "tidemill.steps.sync.enrich:run"

    @property
    def connections(self) -> list[str]:
        return [WAREHOUSE] if self.table.enrich else []

    @property
    def skip(self) -> str | None:
        return None if self.table.enrich else "No enrich SQL"

    @property
    def summary(self) -> str:
        return " ".join((self.table.enrich or "").split())


class TransferStep(SyncStep):
    kind = "transfer"
    runner = "tidemill.steps.sync.transfer:run"

    destination: str | None

    @property
    def connections(self) -> list[str]:
        return [self.destination] if self.destination else []

    @property
    def skip(self) -> str | None:
        return None if self.destination else "No destination"

    @property
    def counts_rows(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"{self.table.mode} {self.schema_name}.{self.name} in {self.destination}" if self.destination else ""
