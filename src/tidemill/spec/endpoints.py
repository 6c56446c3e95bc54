"""A table that is read from a REST API."""

import re
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tidemill.core.errors import BadInput, suggest
from tidemill.spec.base import Definition, Mistake
from tidemill.spec.connections.base import Connection
from tidemill.spec.reading import TypedTable

# {name} or {name:format}
PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.]*)(?::(unix|unix_ms|[^{}]*%[^{}]*))?\}")
SPAN = ("since", "until")
DAYS = ("day", "first_day", "last_day", "day_after")
RULES = ("next_url", "link", "cursor", "last_id", "page", "offset")


class Paginate(Definition):
    next_url: str | None = Field(None, description="The path in the reply of the next page's address")
    link: bool = Field(False, description="Follow the Link header")
    cursor: str | None = Field(None, description="The path in the reply of the next cursor")
    last_id: str | None = Field(None, description="The field of the last record to go on from")
    param: str | None = Field(None, description="The parameter that takes the cursor or the last id")
    page: str | None = Field(None, description="The parameter that takes the page number")
    offset: str | None = Field(None, description="The parameter that takes the number of records to skip")
    start: int | None = Field(None, ge=0, description="The first page number or offset")
    more: str | None = Field(None, description="The path in the reply of a flag that says there is more")

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if sum(bool(getattr(self, rule)) for rule in RULES) != 1:
            raise Mistake(f"Give exactly one of: {', '.join(RULES)}.")
        if bool(self.cursor or self.last_id) != bool(self.param):
            raise Mistake("'cursor' and 'last_id' go together with 'param', as in {cursor: meta.next, param: after}.")
        return self


class Endpoint(Definition):
    path: str | None = Field(None, description="After the connection's url. Default: the table's name")
    method: Literal["GET", "POST"] = "GET"
    params: dict[str, Any] = Field(default_factory=dict)
    body: dict[str, Any] | None = Field(None, description="JSON to POST")
    records: str | None = Field(None, description="The path in the reply of the list, as in data.items")
    paginate: Paginate | None = None
    single_page: bool = Field(False, description="Take the first reply as all, whatever it says")
    parent: Endpoint | None = Field(None, description="Ask once for each of its records, as in /invoices/{id}/lines")

    @field_validator("parent", mode="before")
    @classmethod
    def _may_be_a_path(cls, parent: object) -> object:
        return {"path": parent} if isinstance(parent, str) else parent

    @field_validator("path")
    @classmethod
    def _stays_on_the_connection(cls, path: str | None) -> str | None:
        if path and re.match(r"\w+://|//", path):
            raise BadInput("Write only what comes after the connection's url, as in /orders.")
        return path

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.body is not None and self.method != "POST":
            raise Mistake("A body is sent only with method: POST.", "body")
        if self.parent and self.parent.path is None:
            raise Mistake("Say where the parent records are, as in parent: /invoices.", "parent")
        if self.parent and not self.parent_fields:
            raise Mistake("Name a field of the parent in the path or params, as in /invoices/{id}/lines.", "parent")
        if not self.parent and (unknown := self.parent_fields):
            raise Mistake(f"Nothing fills {{{unknown[0]}}}. Add 'parent'. {suggest(unknown[0], SPAN + DAYS)}")
        return self

    @property
    def placeholders(self) -> list[str]:
        texts = _texts([self.path, self.params, self.body])
        return list(dict.fromkeys(match[1] for text in texts for match in PLACEHOLDER.finditer(text)))

    @property
    def parent_fields(self) -> list[str]:
        return [name for name in self.placeholders if name not in SPAN + DAYS]

    @property
    def all_placeholders(self) -> set[str]:
        return {*self.placeholders, *(self.parent.all_placeholders if self.parent else ())}


class RestTable(Endpoint, TypedTable):
    start: str | None = Field(None, description="What {since} or {first_day} is before anything has been loaded")

    def check(self, name: str, connection: Connection) -> None:
        for names, option in ((("since",), "cursor"), (DAYS, "day")):
            if (used := sorted(self.all_placeholders & set(names))) and not getattr(self, option):
                raise Mistake(f"{{{used[0]}}} needs the table's '{option}'. Add it, with the mode that it belongs to.")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
