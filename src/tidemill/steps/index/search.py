"""Searches an index. Typed text is only ever words, so any text is a valid query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from tantivy import Occur, Query

from tidemill.core.errors import BadInput, suggest
from tidemill.steps.index.generations import ROW, layout_of
from tidemill.steps.index.snippets import Wanted, snippet
from tidemill.steps.index.words import WORD, is_unspaced, terms

MAX_WORDS, MAX_TEXT, MAX_DEPTH = 16, 1000, 10_000
# What a word scores for each way of matching. An exact match has them all, and its BM25 score besides.
OTHER_FORM, PREFIX, TYPO = 4.0, 2.0, 1.0
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(frozen=True)
class Found:
    total: int
    # The row's own values are JSON still, so that every digit is kept.
    rows: list[dict[str, Any]]


def typos_allowed(term: str) -> int:
    # A number that is nearly right is another number.
    return 0 if len(term) < 4 or not term.isalpha() else 1 if len(term) < 9 else 2


class Searcher:
    def __init__(self, generation: Path) -> None:
        self._layout = layout_of(generation)
        index = self._layout.open(generation)
        self._schema, self._searcher = index.schema, index.searcher()

    @property
    def filters(self) -> list[str]:
        return self._layout.filters

    def search(self, text: str, filters: Mapping[str, Sequence[str]], limit: int, offset: int) -> Found:
        if offset + limit > MAX_DEPTH:
            raise BadInput(f"A search reaches its first {MAX_DEPTH:,} results. Narrow it with more words or a filter.")
        words = [word for word in dict.fromkeys(WORD.findall(text[:MAX_TEXT])) if terms(word)][:MAX_WORDS]
        clauses = [self._word(word) for word in words] + [self._filter(*each) for each in filters.items()]
        if not words:  # an empty box lists everything; mere punctuation matches nothing
            clauses.append(Query.empty_query() if text.strip() else Query.all_query())
        query = Query.boolean_query([(Occur.Must, clause) for clause in clauses])
        result: Any = self._searcher.search(query, limit, offset=offset)
        wanted = Wanted(words, self._layout.language if self._layout.stems else None, typos_allowed)
        rows = []
        for score, address in result.hits:
            row = dict(zip(self._layout.columns, _ROWS.decode(self._searcher.doc(address)[ROW][0]), strict=True))
            texts = {name: msgspec.json.decode(row[name]) for name in self._layout.weights}
            marked = {
                name: parts
                for name, text in texts.items()
                if isinstance(text, str) and (parts := snippet(text, wanted))
            }
            rows.append({**row, "_score": round(score, 3), "_snippets": marked})
        return Found(result.count, rows)

    def _word(self, word: str) -> Query:
        weights = enumerate(self._layout.weights.values())
        ways = [way for number, weight in weights for way in self._ways(word, number, weight)]
        return Query.boolean_query([(Occur.Should, way) for way in ways])

    def _ways(self, word: str, number: int, weight: float) -> list[Query]:
        schema, field, (term, *more) = self._schema, f"text{number}", terms(word)
        if more:
            return [Query.boost_query(Query.phrase_query(schema, f"phrases{number}", [term, *more]), weight)]
        near = {}
        if not is_unspaced(word):
            near[PREFIX] = Query.fuzzy_term_query(schema, field, term, distance=0, prefix=True)
            if typos := typos_allowed(term):
                near[TYPO] = Query.fuzzy_term_query(schema, field, term, distance=typos)
            if self._layout.stems:
                stem = terms(word, self._layout.language)[0]
                near[OTHER_FORM] = Query.term_query(schema, f"stem{number}", stem, "basic")
        exact = Query.boost_query(Query.term_query(schema, field, term, "freq"), weight)
        return [exact, *(Query.const_score_query(query, score * weight) for score, query in near.items())]

    def _filter(self, column: str, values: Sequence[str]) -> Query:
        known = [name.lower() for name in self.filters]
        if column.lower() not in known:
            hint = suggest(column, self.filters) if known else "List it under the index's 'filters'."
            raise BadInput(f"This index cannot be filtered by '{column}'. {hint}")
        return Query.const_score_query(
            Query.term_set_query(self._schema, f"filter{known.index(column.lower())}", values), 0
        )


searcher_of = lru_cache(maxsize=16)(Searcher)
