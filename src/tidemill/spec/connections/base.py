"""What every connection has."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, Field, SerializeAsAny, WithJsonSchema

from tidemill.spec.base import Definition, Mistake, within
from tidemill.spec.kinds import Kinds

# source: a sync reads it. warehouse: SQL runs on it and tables are loaded into it.
# folder: files are written to it. outbox: reports and alerts are sent through it.
Use = Literal["source", "warehouse", "folder", "outbox"]
WAREHOUSE = "warehouse"
SECRET_PARAMETERS = ("password", "secret", "token", "key", "sig")

Secret = Annotated[str, WithJsonSchema({"type": "string", "writeOnly": True})]

connection_kinds: Kinds[type[Connection]] = Kinds("connection")


class Connection(Definition):
    """A subclass gives `kind` a default, which registers it."""

    # For each use, the class that serves it. It is called with the name, this definition and the workspace.
    connectors: ClassVar[dict[Use, str]] = {}

    kind: str
    max_steps: int | None = Field(None, ge=1, description="How many steps may use it at once")

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if isinstance(kind := cls.model_fields["kind"].default, str):
            connection_kinds.register(kind, cls)

    @property
    def reaches_host(self) -> bool:
        """Whether it names a local path or runs a program, which only the operator may define."""
        return False

    def secrets(self) -> Iterator[str]:
        """Each `Secret` field at any depth, and the credentials in a `url`."""
        return _secrets(self)


def _secrets(value: object, secret: bool = False) -> Iterator[str]:
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            item = getattr(value, name)
            if name.endswith("url") and isinstance(item, str):
                yield from _url_secrets(item)
            # In a union, list or mapping, the mark stays on the inner annotation.
            yield from _secrets(
                item, secret or "writeOnly" in repr((field.annotation, field.metadata, field.json_schema_extra))
            )
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets(item, secret)
    elif secret and isinstance(value, str):
        yield value


def _url_secrets(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    if parts.password:
        yield from (parts.password, unquote(parts.password))
    for name, value in parse_qsl(parts.query):
        if any(word in name.lower() for word in SECRET_PARAMETERS):
            yield value


def parse_connection(data: object) -> Connection:
    if isinstance(data, Connection):
        return data
    if not isinstance(data, dict) or "kind" not in data:
        raise Mistake(f"A connection needs a 'kind': {', '.join(sorted(connection_kinds.all()))}.")
    with within("kind"):
        definition = connection_kinds[str(data["kind"])]
    return definition.model_validate(data)


AnyConnection = Annotated[SerializeAsAny[Connection], BeforeValidator(parse_connection)]


class Embedded(Connection):
    """The DuckDB warehouse that each workspace has, unless it defines a connection of that name."""

    connectors = {"warehouse": "tidemill.connectors.embedded:connect"}

    kind: Literal["embedded"] = "embedded"
