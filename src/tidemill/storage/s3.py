"""S3-compatible storage, through Arrow's own client."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from pyarrow import fs

from tidemill.core.errors import BadInput, TidemillError, Unreachable
from tidemill.core.masking import Masker
from tidemill.storage.base import VARIABLE, Entry

SILENT = re.compile(
    r"NETWORK_CONNECTION|curlCode|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|HTTP status (5|429)"
)
BLOCK = 32 << 20
FORM = "s3://bucket/prefix?endpoint_url=https://host:9000&region=eu-west-1"
# The last two are Arrow's spelling.
OPTIONS = {"region", "endpoint_url", "endpoint_override", "scheme"}


class Client:
    def __init__(self, connect_timeout: float = 15, request_timeout: float = 60, **options: Any) -> None:
        self.s3 = fs.S3FileSystem(connect_timeout=connect_timeout, request_timeout=request_timeout, **options)

    def upload(self, file: Path, key: str) -> None:
        # Not `copy_files`, which leaves the last request to a destructor and so never reports that it failed.
        with file.open("rb") as source, self.s3.open_output_stream(key, compression=None) as target:
            while block := source.read(BLOCK):
                target.flush()  # or a large file would pile up in memory
                target.write(block)

    def download(self, key: str, file: Path) -> object:
        """Returns the version that it began with. Each block is a request of its own, which gets the newest."""
        with self.s3.open_input_file(key) as source, file.open("wb") as target:
            shutil.copyfileobj(source, target, BLOCK)
            return source.metadata().get("ETag")

    def version(self, key: str) -> object:
        with self.s3.open_input_file(key) as source:
            return source.metadata().get("ETag")


@contextmanager
def explained(failure: str, if_silent: str, if_refused: str, mask: Masker | None = None) -> Iterator[None]:
    try:
        yield
    except TidemillError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).rstrip(".")
        text = f"{failure}: {mask(reason) if mask else reason}."
        if SILENT.search(reason):
            raise Unreachable(f"{text} {if_silent}") from None
        raise TidemillError(f"{text} {if_refused}") from None


class Prefix:
    """Shared storage in a bucket."""

    def __init__(self, url: str) -> None:
        self._root, options = _parse(url)
        self._mask = Masker([options[name] for name in ("access_key", "secret_key") if name in options])
        with self._explained("be opened"):
            # With a delayed open, a small file takes one request.
            self._client = Client(connect_timeout=5, request_timeout=15, allow_delayed_open=True, **options)

    def upload(self, file: Path, key: str) -> None:
        with self._explained(f"write {key}"):
            self._client.upload(file, f"{self._root}/{key}")

    def download(self, key: str, file: Path) -> None:
        with self._explained(f"read {key}"), suppress(FileNotFoundError):
            self._client.download(f"{self._root}/{key}", file)
            return
        raise FileNotFoundError(key)

    @contextmanager
    def open(self, key: str) -> Iterator[BinaryIO | None]:
        with self._explained(f"read {key}"):
            file = None
            with suppress(FileNotFoundError):
                file = self._client.s3.open_input_file(f"{self._root}/{key}")
            with file or nullcontext():
                yield file

    def entries(self, key: str) -> list[Entry]:
        with self._explained(f"list {key}"):
            found = self._client.s3.get_file_info(fs.FileSelector(f"{self._root}/{key}", allow_not_found=True))
        return sorted(Entry(info.base_name, info.size, info.mtime) for info in found if info.is_file)

    def remove(self, key: str) -> None:
        s3, path = self._client.s3, f"{self._root}/{key}"
        with self._explained(f"remove {key}"), suppress(FileNotFoundError):
            found = s3.get_file_info(path)
            if found.is_file:
                s3.delete_file(path)
            elif found.type == fs.FileType.Directory:
                s3.delete_dir(path)

    def _explained(self, doing: str) -> AbstractContextManager[None]:
        return explained(
            f"The storage at s3://{self._root} cannot {doing}",
            f"Check that it is up, and its address in {VARIABLE} or AWS_ENDPOINT_URL.",
            f"Check that the bucket exists, and the region and the keys in {VARIABLE} or the AWS variables.",
            self._mask,
        )


def _parse(url: str) -> tuple[str, dict[str, Any]]:
    """No error quotes the URL, which may hold keys."""
    # By hand, since secret keys have slashes in them and people paste them as they are.
    keys, _, rest = url.partition("://")[2].rpartition("@")
    path, _, query = rest.partition("?")
    given = {name: unquote(value) for name, _, value in (pair.partition("=") for pair in query.split("&") if pair)}
    root = unquote(path).strip("/")
    if not root or ":" in root or not given.keys() <= OPTIONS:
        raise BadInput(f"{VARIABLE} must be like {FORM}. Both options may be left out, and there are no others.")
    env = os.environ.get
    endpoint = given.get("endpoint_url") or given.get("endpoint_override")
    options: dict[str, Any] = {
        "endpoint_override": endpoint or env("AWS_ENDPOINT_URL_S3") or env("AWS_ENDPOINT_URL") or None,
        "region": given.get("region") or env("AWS_REGION") or env("AWS_DEFAULT_REGION") or "us-east-1",
        "scheme": given.get("scheme"),
        "tls_ca_file_path": env("AWS_CA_BUNDLE") or None,
    }
    if keys:
        access, _, secret = keys.partition(":")
        if not access or not secret or "?" in keys:
            raise BadInput(f"Keys in {VARIABLE} go before the bucket, as in s3://ACCESS_KEY:SECRET_KEY@bucket/prefix.")
        options |= {"access_key": unquote(access), "secret_key": unquote(secret)}
    return root, options
