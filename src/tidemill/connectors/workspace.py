"""A workspace as steps see it: its connections and models, with no state database behind them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, cast

import msgspec

from tidemill.connectors.clone import OWN, is_foreign
from tidemill.connectors.outboxes.local import LocalOutbox
from tidemill.core.errors import Forbidden, NotFound, TidemillError, suggest
from tidemill.core.masking import Masker
from tidemill.home import Home, in_development
from tidemill.spec.connections.base import WAREHOUSE, Connection, Use, parse_connection
from tidemill.spec.connections.files import Files
from tidemill.spec.models import Model
from tidemill.storage import storage_of
lazy from tidemill.connectors.postgres.confined import confined_url
lazy from tidemill.warehouse.protocol import Warehouse

# Where a connection may lead past the address guard: anywhere, to its own host, or nowhere.
Trust = Literal["all", "own", "none"]


class Workspace(msgspec.Struct, dict=True):
    id: int
    name: str
    # Grows with each change to the workspace's definitions.
    revision: int
    timezone: str
    project: str
    connection_data: dict[str, dict[str, Any]]
    model_data: dict[str, dict[str, Any]]
    secrets: list[str]
    # The connections whose address someone other than the operator typed.
    guarded: list[str] = []
    # So did such a person say what is to be asked of them.
    guest: bool = False
    # Sets it apart from the workspaces of other projects, and is the same on every host of this one.
    identity: str = ""

    @cached_property
    def home(self) -> Home:
        return Home(Path(self.project))

    @cached_property
    def mask(self) -> Masker:
        return Masker([*self.secrets, *storage_of(self.home).secrets])

    @cached_property
    def models(self) -> dict[str, Model]:
        return {name: Model.model_validate(data) for name, data in self.model_data.items()}

    def owner(self, connection: str) -> str:
        """Marks the views and caches that it makes there. Several projects may share a database."""
        return f"{self.identity or f'{self.project} {self.id}'} {connection}"

    def for_guest(self) -> Workspace:
        return msgspec.structs.replace(self, guest=True)

    def trust(self, name: str | None) -> Trust:
        """None is a step's own address, which has no connection."""
        if name in self.guarded or (self.guest and name is None):
            return "none"
        return "own" if self.guest else "all"

    @contextmanager
    def masking(self) -> Iterator[None]:
        """For work outside a step, whose errors go straight to a person."""
        try:
            yield
        except TidemillError as error:
            error.args = (self.mask(str(error)),)
            raise error from None

    def connection(self, name: str) -> Connection:
        if name not in self.connection_data:
            raise NotFound(f"No connection is named '{name}'. {suggest(name, self.connection_data)}")
        return parse_connection(self.connection_data[name])

    def connect(self, name: str, use: Use) -> Any:
        """The connector that serves this use of the connection."""
        connection = self.connection(name)
        if use not in connection.connectors:
            raise NotFound(f"'{name}' is of kind {connection.kind}, which cannot be used as a {use}.")
        if use == "outbox" and in_development():
            return LocalOutbox(name, self.home)
        if use != "source" and is_foreign(name, connection, self.home):
            if use != "folder":
                raise Forbidden(
                    f"TIDEMILL_DEV is set, and '{name}' is on another machine, where a clone must change nothing. "
                    f"Point it at a database on this one or, if that one is the clone's own, set {OWN}={name}."
                )
            connection = Files(path=str(self.home.outbox / name))
        if name in self.guarded and connection.kind == "postgres":
            connection = connection.model_copy(update={"url": confined_url(name, vars(connection)["url"])})
        return resolve_name(connection.connectors[use])(name, connection, self)

    def warehouse(self, name: str = WAREHOUSE) -> Warehouse:
        """A new session, in which the workspace's models can be read. The caller closes it."""
        return cast("Warehouse", self.connect(name, "warehouse"))
