"""Shows where a text matches, as pieces of plain text: whoever shows them adds the emphasis."""

from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import TypedDict

from tidemill.steps.index.words import WORD, fold, is_unspaced, terms

LENGTH, LEAD = 160, 40
# How far into a long text to look.
MAX_SCANNED = 20_000


class Part(TypedDict):
    text: str
    match: bool


class Wanted:
    def __init__(self, words: list[str], language: str | None, typos_allowed: Callable[[str], int]) -> None:
        self._phrases = ["".join(fold(word).split()) for word in words if is_unspaced(word)]
        self._terms = {(term := "".join(terms(word))): typos_allowed(term) for word in words if not is_unspaced(word)}
        self._language = language
        self._stems = {stem for word in words for stem in terms(word, language)} if language else set()
        self._matches = cache(self._match)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for found in WORD.finditer(text, 0, MAX_SCANNED):
            if not (word := found[0]).isascii() and is_unspaced(word):
                starts = ((word.find(phrase), len(phrase)) for phrase in self._phrases if phrase in word)
                yield from sorted((found.start() + start, found.start() + start + size) for start, size in starts)
            elif self._matches(word):
                yield found.span()

    def _match(self, word: str) -> bool:
        have = word.lower() if word.isascii() else "".join(terms(word))
        for term, typos in self._terms.items():
            if have.startswith(term) or (typos and abs(len(have) - len(term)) <= typos and _close(have, term, typos)):
                return True
        return bool(self._stems and self._stems.intersection(terms(word, self._language)))


def _close(one: str, other: str, typos: int) -> bool:
    if len(set(other) ^ set(one)) > 2 * typos:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return max(len(one), len(other)) - shared <= typos


def snippet(text: str, wanted: Wanted) -> list[Part]:
    """Empty if nothing in the text matches."""
    parts: list[Part] = []
    done = last = 0
    for start, end in wanted.spans(text):
        if not parts:
            done = max(start - LEAD, 0) if end > LENGTH else 0
            last = done + LENGTH
            parts.append(Part(text="…" if done else "", match=False))
        if start >= last:
            break
        if start >= done:
            parts[-1]["text"] += text[done:start]
            parts += [Part(text=text[start:end], match=True), Part(text="", match=False)]
            done = end
    if parts:
        parts[-1]["text"] += text[done:last] + ("…" if len(text) > max(done, last) else "")
    return [part for part in parts if part["text"]]
