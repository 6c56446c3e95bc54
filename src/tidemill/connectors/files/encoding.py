"""From a text file in any encoding to one in UTF-8."""

import re
import shutil
from functools import partial
from pathlib import Path

lazy import chardet

from tidemill.connectors.files.unpack import BLOCK
from tidemill.connectors.scratch import scratch_file
from tidemill.core.errors import TidemillError

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1250")


def guess_encoding(path: Path) -> tuple[str, str]:
    """The encoding, and a word as it reads in it. The first byte that tells may come late in a file."""
    with path.open("rb") as file:
        for block in iter(partial(file.read, BLOCK), b""):
            if not block.isascii() or (file.tell() <= BLOCK and b"\0" in block):
                break
        else:
            return "utf-8", ""
        if b"\0" not in block[:1000]:
            # Whole lines, so that no character is cut in two.
            block = b"\n".join(
                [line for line in (block + file.readline(BLOCK)).splitlines() if not line.isascii()][:200]
            )
    encoding = (chardet.detect(block, include_encodings=ENCODINGS)["encoding"] or "utf-8").lower()
    word = re.search(r"\w{0,20}[^\0-\x7f]+\w{0,20}", block[:10_000].decode(encoding, "replace"))
    return encoding, word[0][:40] if word else ""


def in_utf8(path: Path, encoding: str, scratch: Path) -> Path:
    if encoding in ("utf-8", "utf-8-sig"):
        return path
    copy = scratch_file(scratch)
    try:
        with path.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as written:
            shutil.copyfileobj(text, written, BLOCK)
    except UnicodeError:
        raise TidemillError(f"It is not {encoding} text. Set 'encoding', or save it as UTF-8.") from None
    return copy
