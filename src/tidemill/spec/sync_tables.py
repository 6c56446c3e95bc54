"""What a sync says of one table: its mode, its columns and, for a database, where its rows are."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from tidemill.spec.base import Definition, Lookback, Mistake, Several
from tidemill.spec.connections.base import Connection, connection_kinds

Deletes = Literal["remove", "mark", "keep"]


class SyncTable(Definition):
    """A kind of source adds its own keys in a subclass, which its connection names as the ClassVar `sync_table`."""

    # The source holds the present state of each row and can be read again at will.
    is_database: ClassVar[bool] = False

    mode: Literal["replace", "append", "merge", "by_day"] = "replace"
    key: Several[str] = Field(default_factory=list, description="The columns that identify a row")
    cursor: str | None = Field(None, description="A column that grows whenever a row changes")
    lookback: Lookback | None = Field(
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
