"""How text becomes the words that are indexed and searched for."""

import re
import unicodedata
from functools import cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

PLAIN, STEMMED = "plain", "stemmed"
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Each character is
# indexed as a word, and a run of them is searched for as a phrase.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
WORD = re.compile(f"[{UNSPACED}]+|(?:[^\\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")
_UNSPACED = re.compile(f"([{UNSPACED}])")
# Those of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. In other scripts a mark is
# part of the letter.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]")
LONGEST_WORD = 100


def fold(text: str) -> str:
    """Without accents, case or width. ASCII, the common case, is left to tantivy."""
    if text.isascii():
        return text
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _UNSPACED.sub(r" \1 ", unicodedata.normalize("NFC", bare))


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def has_stemmer(language: str | None) -> bool:
    return language not in (None, "chinese", "japanese", "korean")


@cache
def analyzer(language: str | None = None) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for each in (Filter.remove_long(LONGEST_WORD), Filter.lowercase(), Filter.ascii_fold()):
        builder = builder.filter(each)
    return (builder.filter(Filter.stemmer(language)) if language else builder).build()


def terms(text: str, language: str | None = None) -> list[str]:
    return analyzer(language).analyze(fold(text))
