"""Web services: any REST API, and those that a Singer tap reads."""

import re
import shlex
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Duration, Mistake
from tidemill.spec.connections.base import Connection, Secret
from tidemill.spec.endpoints import RestTable
from tidemill.spec.reading import TypedTable

CREDENTIAL = re.compile(r"pass|pwd|secret|token|key$|auth|credential|cookie|private|dsn|connection_string", re.I)


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise BadInput("Expected an address such as https://api.example.com/v2.")
    return url


WebAddress = Annotated[str, AfterValidator(_web_address)]


class Basic(Definition):
    user: str
    password: Secret = ""


class ApiKey(Definition):
    value: Secret
    header: str | None = None
    param: str | None = None

    @model_validator(mode="after")
    def _goes_in_one_place(self) -> Self:
        if (self.header is None) == (self.param is None):
            raise Mistake("Say where the key goes, with either 'header' or 'param'.")
        return self


class OAuth2(Definition):
    """The client credentials grant."""

    token_url: WebAddress
    client_id: str
    client_secret: Secret
    scope: str | None = None
    audience: str | None = None
    send_in: Literal["header", "body"] = Field("header", description="Where the id and the secret go")


class Auth(Definition):
    bearer: Secret | None = None
    basic: Basic | None = None
    api_key: ApiKey | None = None
    oauth2: OAuth2 | None = None

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if sum(getattr(self, way) is not None for way in type(self).model_fields) != 1:
            raise Mistake(f"Give exactly one of: {', '.join(type(self).model_fields)}.")
        return self


class Rest(Connection):
    sync_table: ClassVar = RestTable
    connectors = {"source": "tidemill.connectors.rest.source:RestSource"}

    kind: Literal["rest"] = "rest"
    url: WebAddress
    auth: Auth | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: Duration = Field(timedelta(seconds=60), description="How long the server may stay silent")
    rate: float | None = Field(None, gt=0, description="The most requests a second, for each table")
    test_path: str = Field("", description="What a test of the connection asks for")

    def secrets(self) -> Iterator[str]:
        yield from super().secrets()
        # Many services take the API key as the user, with no password.
        if self.auth and self.auth.basic and len(self.auth.basic.password) <= 1:
            yield self.auth.basic.user


class SingerTable(TypedTable):
    stream: str | None = Field(None, description="Default: the table's name")


class Singer(Connection):
    sync_table: ClassVar = SingerTable
    connectors = {"source": "tidemill.connectors.singer:SingerSource"}

    kind: Literal["singer"] = "singer"
    command: str = Field(description="The tap, as in taps/bin/tap-github")
    config: dict[str, Any] = Field(default_factory=dict, repr=False, json_schema_extra={"writeOnly": True})
    env: dict[str, Secret] = Field(default_factory=dict)
    catalog: Literal["catalog", "properties", "none"] = Field("catalog", description="How the tap takes its catalog")

    @field_validator("command")
    @classmethod
    def _is_a_command(cls, command: str) -> str:
        if not shlex.split(command):
            raise BadInput("Name the tap's program, as in tap-github.")
        return command

    @property
    def reaches_host(self) -> bool:
        return True

    def secrets(self) -> Iterator[str]:
        """Not all of the config: it also names streams and dates, which messages must be able to show."""
        yield from self.env.values()
        yield from _credentials(self.config)


def _credentials(value: object, secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _credentials(item, secret or bool(CREDENTIAL.search(str(key))))
    elif isinstance(value, list):
        for item in value:
            yield from _credentials(item, secret)
    elif isinstance(value, str):
        if secret:
            yield value
        for password in re.findall(r"://[^/:@]*:([^/]+)@", value):
            yield from (password, unquote(password))
