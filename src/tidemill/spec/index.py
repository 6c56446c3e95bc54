"""A job's `index:`: a query, kept as a full-text index."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tidemill.spec.base import Definition, Several, within
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.queries import tables_read
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Shorthand, Step

Language = Literal[
    "arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian", "italian",
    "norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "tamil", "turkish",
    "chinese", "japanese", "korean",
]  # fmt: skip


def _weighted(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    return {str(name): 1 for name in names} if isinstance(names, list) else names


class Searchable(Definition):
    query: str = Field(min_length=1, description="A SELECT. A search returns its rows")
    connection: str = WAREHOUSE
    key: Several[str] = Field(min_length=1, description="The columns that identify a row")
    text: Annotated[dict[str, Annotated[float, Field(gt=0, le=1000)]], BeforeValidator(_weighted)] = Field(
        min_length=1, description="The columns to search, each with a weight if you like"
    )
    filters: Several[str] = Field(default_factory=list, description="The columns that a search can be narrowed by")
    language: Annotated[Language, BeforeValidator(lambda name: str(name).lower())] | None = Field(
        None, description="Lets a word find its other forms"
    )
    allow_empty: bool = Field(False, description="Let a result without rows empty the index")


class Index(Searchable, Shorthand):
    def expand(self, scope: Scope) -> dict[str, Step]:
        scope.connection(self.connection, "warehouse", "connection")
        with within("query"):
            reads = tables_read(self.query, self.connection, scope)
        return {"index": IndexStep(index=Searchable(**self.model_dump(exclude_unset=True)), reads=reads)}


class IndexStep(Step):
    kind = "index"
    runner = "tidemill.steps.index.build:run"
    if_interrupted = "repeat"

    index: Searchable

    @property
    def connections(self) -> list[str]:
        return [self.index.connection]

    @property
    def summary(self) -> str:
        return " ".join(self.index.query.split())
