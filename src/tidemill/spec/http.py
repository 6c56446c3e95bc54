"""An `http` step: it hands work to another system, and may ask after it until it is done."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tidemill.spec.base import Definition, Duration, Mistake
from tidemill.spec.connections.apis import Rest
from tidemill.spec.scope import Scope
from tidemill.spec.steps import Step

CREDENTIALS = re.compile(r"https?://[^/?#]*@")
Method = Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda name: str(name).upper())]
Values = Annotated[list[Any], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class Request(Definition):
    url: str = Field(description="An address or, with a connection, a path")
    method: Method = "POST"
    body: Any = Field(None, description="Sent as JSON")


class Poll(Definition):
    url: str | None = Field(None, description="Default: the first reply's Location")
    every: Duration = Field(timedelta(seconds=10), ge=timedelta(seconds=0.1))
    field: str | None = Field(None, description="Where the reply says how it stands, as in data.state")
    done: Values = Field(default_factory=list)
    failed: Values = Field(default_factory=list)

    @model_validator(mode="after")
    def _knows_when_it_is_done(self) -> Self:
        if bool(self.field) != bool(self.done) or (self.failed and not self.field):
            raise Mistake("Give 'field' and 'done' together, as in field: state, done: [finished].")
        return self


class Http(Request):
    connection: str | None = Field(None, description="Of kind rest: its address and credentials are used")
    headers: dict[str, str] = Field(default_factory=dict)
    poll: Poll | None = None
    cancel: Request | None = Field(None, description="Sent if the step is cancelled or times out while it polls")


class HttpStep(Step):
    kind = "http"
    by_users = True
    runner = "tidemill.steps.http:run"

    http: Annotated[Http, BeforeValidator(lambda value: {"url": value} if isinstance(value, str) else value)]

    def resolve(self, scope: Scope) -> Step:
        http = self.http
        if http.connection and not isinstance(scope.connection(http.connection, "source", "http", "connection"), Rest):
            raise Mistake(f"'{http.connection}' is not of kind rest.", "http", "connection")
        if not http.connection and not http.url.startswith(("http://", "https://")):
            raise Mistake("Expected an address that starts with https://, or a 'connection'.", "http", "url")
        if http.cancel and not http.poll:
            raise Mistake("There is something to cancel only while the step polls. Add 'poll'.", "http", "cancel")
        signs_in = any(CREDENTIALS.match(part.url or "") for part in (http, http.poll, http.cancel) if part)
        if signs_in or "${" in http.model_dump_json() or "authorization" in map(str.lower, http.headers):
            raise Mistake(
                "A job's definition is not secret. Put credentials and ${...} in a connection of kind rest, "
                "and name it here with 'connection'.",
                "http",
            )
        return self

    @property
    def connections(self) -> list[str]:
        return [self.http.connection] if self.http.connection else []

    @property
    def summary(self) -> str:
        return f"{self.http.method} {self.http.url.partition('?')[0]}"
