"""How values that arrive as text or JSON are to be read."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from tidemill.core.errors import BadInput, suggest
from tidemill.spec.base import Definition, Several
from tidemill.spec.sync_tables import SyncTable

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
TYPES = ("text", "integer", "number", "double", "boolean", "date", "timestamp", "timestamptz")
ALIASES = {
    **dict.fromkeys(("varchar", "string", "str"), "text"),
    **dict.fromkeys(("int", "bigint"), "integer"),
    **dict.fromkeys(("decimal", "numeric"), "number"),
    "float": "double",
    "bool": "boolean",
    "datetime": "timestamp",
}
# Of the widest decimal that every warehouse has.
MAX_DIGITS = 38


class ColumnRule(Definition):
    type: str | None = Field(None, description=f"{', '.join(TYPES)} or decimal(12,2)")
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None

    @field_validator("type")
    @classmethod
    def _known_type(cls, written: str | None) -> str | None:
        if written is None:
            return None
        name = written.lower().replace(" ", "")
        if size := re.fullmatch(r"(?:decimal|numeric)\((\d{1,2}),(\d{1,2})\)", name):
            if not max(int(size[2]), 1) <= int(size[1]) <= MAX_DIGITS:
                raise BadInput(f"A decimal has 1 to {MAX_DIGITS} digits, those after the point included.")
            return f"decimal({size[1]},{size[2]})"
        if name.startswith(("decimal(", "numeric(")):
            raise BadInput('Write the digits and the decimals, in quotes: "decimal(12,2)".')
        if ALIASES.get(name, name) not in TYPES:
            raise BadInput(f"Unknown type '{written}'. {suggest(name, TYPES)}")
        return ALIASES.get(name, name)


def _rule(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


ColumnRules = dict[str, Annotated[ColumnRule, BeforeValidator(_rule)]]


class TypedTable(SyncTable):
    """A table whose source does not say what type each column has."""

    types: ColumnRules = Field(default_factory=dict, description="For each column: its type, or how to read it")
    decimal: DecimalMark | None = Field(None, description="Default: as the data shows")
    dates: DateOrder | None = Field(None, description="Default: as the data shows")
    nulls: Several[str] | None = Field(None, description="The words that mean 'no value', in text columns too")

    @field_validator("nulls", mode="before")
    @classmethod
    def _null_is_a_word(cls, words: Any) -> Any:
        if isinstance(words, list) and None in words:
            raise BadInput('Put the word in quotes, as in "NULL": without them YAML reads it as no value.')
        return words
