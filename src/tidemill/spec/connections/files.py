"""A place that holds files: a local folder, S3-compatible storage or a web address."""

import codecs
from pathlib import PurePosixPath
from typing import ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Mistake
from tidemill.spec.connections.base import Connection, Secret
from tidemill.spec.reading import TypedTable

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


def inside(path: str) -> tuple[str, ...]:
    """The parts of a path that stays in its folder."""
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or "\0" in path:
        raise BadInput(f"'{path}' is not a path inside the connection's folder. Leave out '..' and a leading '/'.")
    return parts


class FileTable(TypedTable):
    path: str | None = Field(None, description="A name or glob. Default: the data file named like the table")
    pick: Literal["all", "latest"] = "all"
    format: Format | None = Field(None, description="Default: as the name or the content shows")
    member: str | None = Field(None, description="In a zip: a name or glob. Default: every data file")
    file_column: str | None = Field(None, min_length=1, description="Adds a column that holds the file's name")
    encoding: str | None = None
    delimiter: str | None = Field(None, description="One character, or tab")
    quote: Literal['"', "'", "none"] = '"'
    header: int | None = Field(None, ge=0, le=1000, description="The line that names the columns; 0 for none")
    names: list[str] = Field(default_factory=list, description="Replace the header's names")
    footer: int | None = Field(None, ge=0, le=1000, description="Lines to leave out at the end")
    sheet: str | None = None
    records: str | None = Field(None, description="In a JSON document: the path of the list, as in data.items")

    @field_validator("path", "member")
    @classmethod
    def _stays_inside(cls, path: str | None) -> str | None:
        return None if path is None else "/".join(inside(path))

    @field_validator("format", mode="before")
    @classmethod
    def _as_a_suffix(cls, name: object) -> object:
        return FORMATS.get(f".{name}", name)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and "".encode(name).decode(name) + codecs.lookup(name).name
        except LookupError, UnicodeError:
            raise BadInput(f"Unknown encoding '{name}'. Use a name such as utf-8, utf-16 or windows-1252.") from None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
            raise BadInput('A delimiter is one ASCII character, such as ";", or the word tab.')
        return delimiter


class Files(Connection):
    sync_table: ClassVar = FileTable
    connectors = {
        "source": "tidemill.connectors.files.source:FilesSource",
        "folder": "tidemill.connectors.files.folder:connect",
    }

    kind: Literal["files"] = "files"
    path: str | None = Field(None, min_length=1, description="A folder on this machine")
    url: str | None = Field(None, description="s3://bucket/prefix, or an http(s) address to read from")
    endpoint_url: str | None = Field(None, description="For S3-compatible storage other than AWS")
    region: str = Field("us-east-1", pattern=r"^[\w-]+$")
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
