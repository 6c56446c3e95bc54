"""Who or what gets a report or an alert."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Mistake, within
from tidemill.spec.connections.base import Connection
from tidemill.spec.connections.files import inside
from tidemill.spec.connections.messaging import Smtp, check_address
from tidemill.spec.scope import Scope


def _addresses(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A comma inside a quoted name separates nothing.
    return [part.strip() for part in re.findall(r'(?:"[^"]*"|[^,;])+', value) if part.strip()]


class AlertRecipient(Definition):
    via: str = Field(description="A connection")
    address: Annotated[list[str], BeforeValidator(_addresses)] = Field(default_factory=list, description="For mail")

    @model_validator(mode="before")
    @classmethod
    def _is_more_than_an_address(cls, data: Any) -> Any:
        if isinstance(data, str):
            raise BadInput("Name the connection too, as in {via: mail, address: team@example.com} or {via: outbox}.")
        return data

    @field_validator("address")
    @classmethod
    def _are_addresses(cls, addresses: list[str]) -> list[str]:
        return [check_address(address) for address in addresses]

    def check(self, scope: Scope) -> None:
        self._suits(scope.connection(self.via, "outbox", "via"))

    def _suits(self, connection: Connection) -> None:
        with within("address"):
            if isinstance(connection, Smtp) != bool(self.address):
                raise Mistake(
                    "Add an 'address'." if not self.address else f"'{self.via}' is not for mail. Remove this."
                )


class Recipient(AlertRecipient):
    path: str | None = Field(None, description="In a folder; may hold {date}, {time}, {job} and {run}")

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str | None) -> str | None:
        if path is not None and not path.isprintable():
            raise BadInput("A path cannot hold a line break or a control character.")
        return path and "/".join(inside(path)) + "/" * path.endswith("/")

    @property
    def label(self) -> str:
        return self.address[0] if self.address else f"{self.via}/{self.path}" if self.path else self.via

    def each(self, scope: Scope) -> list[Recipient]:
        """Checks it against its connection, and gives one for each address."""
        self._suits(connection := scope.connection(self.via, ("outbox", "folder"), "via"))
        if self.path and "folder" not in connection.connectors:
            raise Mistake(f"'{self.via}' is not a folder. Remove 'path'.", "path")
        return [Recipient(via=self.via, address=[address]) for address in self.address] or [self]
