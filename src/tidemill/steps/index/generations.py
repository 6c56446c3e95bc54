"""An index on disk. Each build is a folder of its own, and a link names the one that answers."""

import secrets
import shutil
from pathlib import Path

import msgspec
import tantivy

from tidemill.home import Home, flush
from tidemill.steps.index.words import PLAIN, STEMMED, analyzer, has_stemmer

ROW, SERIAL = "row", "serial"
LAYOUT, DIGESTS = "layout.json", "digests.parquet"


class Layout(msgspec.Struct, frozen=True):
    """Fields are named by position, since a column's name may be any text."""

    # A stored row is a JSON list of its values.
    columns: list[str]
    weights: dict[str, float]
    filters: list[str]
    language: str | None

    @property
    def stems(self) -> bool:
        return has_stemmer(self.language)

    def schema(self) -> tantivy.Schema:
        builder = tantivy.SchemaBuilder()
        builder.add_bytes_field(ROW, stored=True)
        builder.add_integer_field(SERIAL, indexed=True)
        for number in range(len(self.weights)):
            builder.add_text_field(f"text{number}", tokenizer_name=PLAIN, index_option="freq")
            # Positions are dear, and only a word outside ASCII is ever searched for as a phrase.
            builder.add_text_field(f"phrases{number}", tokenizer_name=PLAIN)
            if self.stems:
                builder.add_text_field(f"stem{number}", tokenizer_name=STEMMED, index_option="freq")
        for number in range(len(self.filters)):
            builder.add_text_field(f"filter{number}", tokenizer_name="raw", index_option="basic")
        return builder.build()

    def open(self, generation: Path) -> tantivy.Index:
        index = tantivy.Index(self.schema(), str(generation))
        index.register_tokenizer(PLAIN, analyzer())
        if self.stems:
            index.register_tokenizer(STEMMED, analyzer(self.language))
        return index


def layout_of(generation: Path) -> Layout:
    return msgspec.json.decode((generation / LAYOUT).read_bytes(), type=Layout)


def link_files(base: Path | None, draft: Path) -> None:
    """A draft shares the files of its base: tantivy never changes a file once it is written."""
    draft.mkdir(parents=True)
    for file in base.iterdir() if base else ():
        if file.name not in (LAYOUT, DIGESTS) and file.suffix != ".lock":
            (draft / file.name).hardlink_to(file)


class Generations:
    def __init__(self, home: Home, job: int) -> None:
        self.folder = home.job(job) / "index"
        self._link = self.folder / "current"

    def current(self) -> Path | None:
        return self.folder / self._link.readlink() if self._link.is_symlink() else None

    def draft(self, base: Path | None) -> Path:
        self._tidy(keep=self.current())
        link_files(base, draft := self.folder / secrets.token_hex(8))
        return draft

    def publish(self, draft: Path) -> None:
        """The one before stays until the next build, for searches that are just opening it."""
        for path in (draft / LAYOUT, draft / DIGESTS, draft):
            flush(path)
        (link := self.folder / "next").symlink_to(draft.name)
        link.replace(self._link)
        flush(self.folder)

    def _tidy(self, keep: Path | None) -> None:
        (self.folder / "next").unlink(missing_ok=True)
        for folder in self.folder.glob("*"):
            if folder not in (keep, self._link):
                shutil.rmtree(folder)
