"""A place that holds files: a local folder, S3-compatible storage or a web address."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from tidemill.spec.base import Mistake
from tidemill.spec.connections.base import Connection, Secret

Format = Literal["csv", "json", "parquet", "xlsx"]
FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
PACKED = ("", ".gz", ".zip")
DATA_SUFFIXES = tuple(suffix + packed for suffix in FORMATS for packed in PACKED)


def is_hidden(name: str) -> bool:
    """Files in the making, and the companions that macOS and Office leave."""
    return name.startswith((".", "~$", "__MACOSX"))


def data_stem(name: str) -> str | None:
    """`flights` for `flights.csv.zip`. None if the name is not that of a data file."""
    suffix = next((suffix for suffix in DATA_SUFFIXES if name.lower().endswith(suffix)), None)
    return name[: -len(suffix)] if suffix and not is_hidden(name) else None


class Files(Connection):
    connectors = {
        "source": "tidemill.connectors.files.source:FilesSource",
        "folder": "tidemill.connectors.files.folder:connect",
    }

    kind: Literal["files"] = "files"
    path: str | None = Field(None, min_length=1, description="A folder on this machine")
    url: str | None = Field(None, description="s3://bucket/prefix, or an http(s) address to read from")
    endpoint_url: str | None = Field(None, description="For S3-compatible storage other than AWS")
    region: str = "us-east-1"
    access_key: str | None = None
    secret_key: Secret | None = None
    machine_credentials: bool = Field(False, description="Sign in to S3 as this machine does")
    headers: dict[str, Secret] = Field(default_factory=dict, description="Sent to an http(s) address")

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.path is None) == (self.url is None):
            raise Mistake("Say where the files are, with either 'path' or 'url'.")
        if self.path and "://" in self.path:
            raise Mistake("This is an address, not a folder. Write it under 'url'.", "path")
        if self.url is not None and not (self.scheme in ("s3", "http", "https") and urlsplit(self.url).netloc):
            raise Mistake("Expected s3://bucket/prefix or https://host/path. For a folder, use 'path'.", "url")
        if (self.access_key is None) != (self.secret_key is None):
            raise Mistake("Give both 'access_key' and 'secret_key', or neither.")
        return self

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme if self.url else "file"

    @property
    def reaches_host(self) -> bool:
        return self.path is not None or self.machine_credentials
