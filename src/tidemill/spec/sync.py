"""A job's `sync:`, and the fetch, enrich and transfer steps that it stands for."""

from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, model_validator

from tidemill.core.durations import parse_duration
from tidemill.spec import lineage, syntax
from tidemill.spec.base import Definition, Duration, Mistake, Name, Several, within
from tidemill.spec.connections.base import WAREHOUSE, Connection, connection_kinds
from tidemill.spec.mistakes import mistakes
from tidemill.spec.retention import DEFAULT_RETENTION
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Shorthand, Step

# What `enrich` selects from.
EXTRACT = "extract"
Deletes = Literal["remove", "mark", "keep"]


class SyncTable(Definition):
    """A kind of source adds its own keys in a subclass, which its connection names as the ClassVar `sync_table`."""

    # The source holds the present state of each row and can be read again at will.
    is_database: ClassVar[bool] = False

    mode: Literal["replace", "append", "merge", "by_day"] = "replace"
    key: Several[str] = Field(default_factory=list, description="The columns that identify a row")
    cursor: str | None = Field(None, description="A column that grows whenever a row changes")
    lookback: Duration | Annotated[int, Field(ge=0)] | None = Field(
        None, description="How far before the saved cursor or day to start; a number for a numeric cursor"
    )
    day: str | None = Field(None, description="For by_day: the date column")
    days: int | None = Field(None, ge=1, le=36500, description="For by_day: whole days to fetch; 1 is yesterday")
    columns: Several[str] = Field(default_factory=list, description="Default: all")
    exclude: Several[str] = Field(default_factory=list)
    renamed: dict[str, str] = Field(default_factory=dict, description="A column's name here: its new name at source")
    enrich: str | None = Field(None, min_length=1, description="A SELECT over `extract`")
    deletes: Deletes | None = Field(None, description="For merge. Default: remove for a database table, else keep")
    allow_empty: bool = Field(False, description="Let a result without rows empty the table")
    allow_mass_delete: bool = Field(False, description="Let one merge delete most of the table")

    @model_validator(mode="before")
    @classmethod
    def _readable_lookback(cls, data: Any) -> Any:
        # A union would report its failure once for each member.
        if isinstance(data, dict) and (given := data.get("lookback")) is not None and not str(given).isdigit():
            with within("lookback"):
                return data | {"lookback": given if isinstance(given, timedelta) else parse_duration(str(given))}
        return data

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise Mistake("A merge needs to know which row is which. Add a key, as in key: [id].", "mode")
        if self.mode == "by_day" and not self.day:
            raise Mistake("Say which column holds the day, as in day: date.", "mode")
        modes = {"cursor": ("merge", "append"), "day": ("by_day",), "days": ("by_day",), "deletes": ("merge",)}
        for option, fitting in modes.items():
            if getattr(self, option) and self.mode not in fitting:
                raise Mistake(f"'{option}' has no effect in mode {self.mode}. Set mode: {fitting[0]}.", option)
        if self.lookback and not (self.cursor or self.day):
            raise Mistake("A lookback counts back from the saved cursor or day. Add 'cursor'.", "lookback")
        if self.day and self.lookback and isinstance(self.lookback, int):
            raise Mistake(f"Give it a unit, as in {self.lookback}d.", "lookback")
        for column in self.needed:
            if not self.wants(column):
                option = "exclude" if self.exclude else "columns"
                raise Mistake(f"'{column}' is the key, cursor or day, so it cannot be left out.", option)
        return self

    @property
    def needed(self) -> list[str]:
        """The columns that its mode works with."""
        return [column for column in (*self.key, self.cursor, self.day) if column]

    @property
    def on_delete(self) -> Deletes:
        return self.deletes or "keep"

    def stored_name(self, column: str) -> str:
        """What the extract and the destination call a column of the source."""
        return next((old for old, new in self.renamed.items() if new == column), column)

    def wants(self, column: str) -> bool:
        # Without regard to case, so that a personal column stays out when a header changes to "SSN".
        names = {column.casefold(), self.stored_name(column).casefold()}
        names |= {new.casefold() for old, new in self.renamed.items() if old == column}
        listed = not self.columns or any(name.casefold() in names for name in self.columns)
        return listed and not any(name.casefold() in names for name in self.exclude)

    def check(self, name: str, connection: Connection) -> None:
        """Raises `Mistake` if it does not suit the connection. `name` is its key under `tables`."""


class DatabaseTable(SyncTable):
    is_database = True

    table: str | None = Field(None, description="As table or schema.table. Default: the target's name")
    query: str | None = Field(None, min_length=1, description="A SELECT in the source's own SQL")

    @model_validator(mode="after")
    def _reads_one_thing(self) -> Self:
        if self.table and self.query:
            raise Mistake("Give either 'table' or 'query', not both.", "query")
        return self

    @property
    def on_delete(self) -> Deletes:
        # A query may well select only recent rows.
        return self.deletes or ("remove" if self.mode == "merge" and not self.query else "keep")


def table_definition(kind: str) -> type[SyncTable]:
    """What a table of this kind of source may say."""
    return getattr(connection_kinds[kind], "sync_table", SyncTable)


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


class Sync(Shorthand):
    source: str = Field(alias="from")
    to: Several[str] = Field(default_factory=lambda: [WAREHOUSE])
    schema_name: Name = Field("raw", alias="schema")
    # Checked when the sync is expanded: which keys a table has depends on the kind of the source.
    tables: Annotated[dict[Name, dict[str, Any] | None], BeforeValidator(lambda value: _by_name(value))] = Field(
        min_length=1
    )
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


def _by_name(tables: object) -> object:
    """`tables: [a, b]` means both with all the defaults."""
    names = [tables] if isinstance(tables, str) else tables
    return dict.fromkeys(names) if isinstance(names, list) and all(isinstance(n, str) for n in names) else tables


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
