"""What must hold of a model's rows before they are published."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Duration, Mistake, Several


def _keys(value: Any) -> Any:
    """`[a, b]` is one key of two columns; `[[a], [b]]` is two keys."""
    if isinstance(value, list) and any(isinstance(item, list) for item in value):
        return value
    return [value] if value else []


def _column(text: str) -> str:
    if len([part for part in text.split(".") if part]) != 3:
        raise BadInput(f"'{text}' does not name a column in full. Write it like sales.customers.id.")
    return text


# A value that is compared with a column's, in the column's type.
Value = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]


class RowCount(Definition):
    min: int = Field(0, ge=0)
    max: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise Mistake("'max' is below 'min'. Swap them.", "max")
        return self


class Freshness(Definition):
    within: Duration
    column: str | None = Field(None, description="Its latest value must be that recent")
    table: str | None = Field(None, description="Or this table, as schema.table, must have been written since")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.column is None) == (self.table is None):
            raise Mistake("Say what must be fresh, with either 'column' or 'table'.")
        return self


class Rules(Definition):
    not_null: Several[str] = Field(default_factory=list)
    unique: Annotated[list[Annotated[Several[str], Field(min_length=1)]], BeforeValidator(_keys)] = Field(
        default_factory=list, description="The columns of a key, or a list of keys"
    )
    accepted_values: dict[str, Annotated[Several[Value], Field(min_length=1)]] = Field(default_factory=dict)
    references: dict[str, Annotated[str, AfterValidator(_column)]] = Field(
        default_factory=dict, description="For a column, the schema.table.column that must hold its values"
    )
    row_count: RowCount | None = None
    freshness: Freshness | None = None
    sql: dict[str, str] = Field(default_factory=dict, description="By name, a SELECT of the rows that are wrong")


class Checks(Rules):
    warn: Rules | None = Field(None, description="Checks that only warn")

    @property
    def groups(self) -> list[Rules]:
        return [self, self.warn] if self.warn else [self]
