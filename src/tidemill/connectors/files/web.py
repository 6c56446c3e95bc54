"""Files at an http(s) address. They can be read, but neither listed nor written."""

from contextlib import AbstractContextManager, closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import quote, unquote, urlsplit

from tidemill.connectors.files.folder import Entry
from tidemill.connectors.rest.client import Client, Refused
from tidemill.connectors.scratch import scratch_file
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.apis import Rest
from tidemill.spec.connections.files import Files

UNKNOWN = datetime.fromtimestamp(0, UTC)


class WebFolder:
    def __init__(self, name: str, definition: Files, workspace: Workspace) -> None:
        self._name = name
        self._trust = workspace.trust(name)
        self._api = Rest(url=definition.url or "", headers={"Accept": "*/*"} | definition.headers)
        self._itself = PurePosixPath(unquote(urlsplit(self._api.url).path)).name or "download"

    def write(self, path: str) -> AbstractContextManager[BinaryIO]:
        raise self._read_only()

    def remove(self, path: str) -> None:
        raise self._read_only()

    def list(self, glob: str) -> list[Entry]:
        """Only a file's own name finds it. `*` stands for the address itself."""
        entry = self.entry(glob)
        with closing(Client(self._name, self._api, self._trust)) as client:
            try:
                headers = client.request("HEAD", client.address(self._path(entry))).response.headers
            except Refused as error:
                if error.status in (404, 410):
                    return []
                raise
        with suppress(KeyError, ValueError):
            entry = entry._replace(size=int(headers["content-length"]))
        with suppress(KeyError, ValueError):
            entry = entry._replace(modified=parsedate_to_datetime(headers["last-modified"]).replace(tzinfo=UTC))
        return [entry]

    def entry(self, glob: str) -> Entry:
        """Without asking the server."""
        if glob.strip("*") and "*" in glob:
            raise TidemillError(f"'{self._name}' is a web address, which cannot be searched. Give a file's own name.")
        return Entry(glob.strip("*") or self._itself, -1, UNKNOWN)

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        copy = scratch_file(scratch)
        with closing(Client(self._name, self._api, self._trust)) as client, copy.open("wb") as file:
            client.request("GET", client.address(self._path(entry)), into=file)
        return copy

    def test(self) -> None:
        self.list("*")

    def _path(self, entry: Entry) -> str:
        return "" if entry.name == self._itself else quote(entry.name)

    def _read_only(self) -> TidemillError:
        return TidemillError(f"'{self._name}' is a web address, which can only be read. Use a 'path' or s3:// instead.")
