"""A prefix in a bucket on S3-compatible storage."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from pyarrow import fs

from tidemill.connectors.addresses import resolve
from tidemill.connectors.files.folder import Entry, is_pattern, path_matches
from tidemill.connectors.relay import relay_url
from tidemill.connectors.scratch import scratch_file, scratch_folder
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError
from tidemill.spec.connections.files import Files, inside
from tidemill.storage.s3 import Client, explained


class Bucket:
    def __init__(self, name: str, definition: Files, workspace: Workspace) -> None:
        self._name = name
        self._home = workspace.home
        self._root = (definition.url or "").partition("://")[2].strip("/")
        guarded = name in workspace.guarded
        if guarded and (endpoint := definition.endpoint_url):
            # The relay would refuse it too, but could not say why.
            resolve(name, urlsplit(endpoint if "://" in endpoint else f"//{endpoint}").hostname or "")
        self._client = Client(
            access_key=definition.access_key,
            secret_key=definition.secret_key,
            # The machine's own role is for the operator to lend.
            anonymous=not (definition.access_key or definition.machine_credentials),
            region=definition.region,
            endpoint_override=definition.endpoint_url,
            proxy_options=relay_url() if guarded else None,
        )
        self._s3 = self._client.s3

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        key = self._key(*inside(path))
        # Arrow's stream would publish half a file when closed after an error.
        with scratch_folder(self._home) as scratch:
            with (scratch / "draft").open("wb") as file:
                yield file
            with self._explained(f"write {path}"):
                self._client.upload(scratch / "draft", key)

    def list(self, glob: str) -> list[Entry]:
        patterns = inside(glob)
        fixed = tuple(takewhile(lambda part: not is_pattern(part), patterns))
        with self._explained("list its files"):
            if fixed == patterns:
                found = [self._s3.get_file_info(self._key(*fixed))]
            else:
                deep = len(patterns) > len(fixed) + 1 or "**" in patterns
                found = self._s3.get_file_info(fs.FileSelector(self._key(*fixed), allow_not_found=True, recursive=deep))
            entries = [Entry(info.path[len(self._root) + 1 :], info.size, info.mtime) for info in found if info.is_file]
        if not entries:
            self.test()  # a bucket that is not there must not pass for an empty one
        return sorted(entry for entry in entries if path_matches(tuple(entry.name.split("/")), patterns))

    def fetch(self, entry: Entry, scratch: Path) -> Path:
        copy = scratch_file(scratch)
        with self._explained(f"read {entry.name}"):
            if self._client.download(key := self._key(entry.name), copy) != self._client.version(key):
                raise TidemillError(f"{entry.name} changed while it was being read. Run again.")
        return copy

    def remove(self, path: str) -> None:
        key = self._key(*inside(path))
        with self._explained(f"remove {path}"):
            if self._s3.get_file_info(key).is_file:
                self._s3.delete_file(key)

    def test(self) -> None:
        bucket = self._root.partition("/")[0]
        with self._explained("list its files"):
            # Credentials may be good for the prefix only.
            if not self._s3.get_file_info(fs.FileSelector(self._root, allow_not_found=True)) and (
                self._s3.get_file_info(bucket).type == fs.FileType.NotFound
            ):
                raise TidemillError(f"'{self._name}' finds no bucket named {bucket}. Check its 'url'.")

    def _key(self, *parts: str) -> str:
        return "/".join((self._root, *parts))

    def _explained(self, doing: str) -> AbstractContextManager[None]:
        return explained(
            f"'{self._name}' cannot {doing}",
            "Check its 'endpoint_url' and that the storage is up.",
            "Check its 'url', 'region', 'access_key' and 'secret_key'.",
        )
