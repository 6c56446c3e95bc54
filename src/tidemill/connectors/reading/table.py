"""Reads chunks of untyped columns into one typed table, in flat memory.

Each chunk is parsed, checked and converted once, by itself, and put aside on disk. When all have been seen the
columns' types are known, and only a chunk that was read in another way than the whole is read again.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from tidemill.connectors.reading import cells, parsing, records, types
from tidemill.connectors.reading.choices import Choice, Chooser, misfit
from tidemill.connectors.reading.findings import Finding
from tidemill.connectors.reading.spool import Spool
from tidemill.core.errors import TidemillError

T = TypeVar("T")
R = TypeVar("R")
# Text cells, or JSON values.
Raw: TypeAlias = pa.Array | list[Any] | parsing.Parsed
# May be called again, for the same values.
Chunk = Callable[[], dict[str, Raw]]


class Surveyed(NamedTuple):
    chunk: Chunk
    findings: dict[str, Finding]
    schema: pa.Schema
    rows: int
    stored: Callable[[], bytes]


def read_table(
    chunks: Iterable[Chunk], chooser: Chooser, spool: Spool, progress: Callable[[int], bool], threads: int
) -> Iterator[pa.RecordBatch]:
    """`progress` is given the rows so far, and says whether to go on."""

    def survey(chunk: Chunk) -> Surveyed:
        columns = {name: _survey(name, raw, chooser) for name, raw in chunk().items()}
        batch = pa.record_batch({name: values for name, (_, values) in columns.items()})
        findings = {name: finding for name, (finding, _) in columns.items()}
        return Surveyed(chunk, findings, batch.schema, batch.num_rows, spool.keep(batch.serialize()))

    whole: dict[str, Finding] = {}
    parts, rows = [], 0
    for part in _in_order(survey, chunks, threads):
        for name, finding in part.findings.items():
            whole[name] = whole.get(name, Finding()) + finding
        parts.append(part)
        if not progress(rows := rows + part.rows):
            break
    choices = chooser.choose(whole)
    schema = pa.schema({name: choice.type for name, choice in choices.items()})

    def finish(part: Surveyed) -> pa.RecordBatch:
        batch = pa.ipc.read_record_batch(part.stored(), part.schema)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if stale := [name for name in columns if _is_stale(part.findings[name], columns[name].type, choices[name])]:
            raw = part.chunk()
            columns |= {name: _survey(name, raw[name], chooser, choices[name])[1] for name in stale}
        return conform(columns, part.rows, schema)

    return map(finish, parts)


def conform(columns: dict[str, pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    arrays = []
    for field in schema:
        try:
            arrays.append(types.recast(columns.get(field.name, pa.nulls(rows)), field.type))
        except pa.ArrowInvalid as error:
            raise misfit(field.name, field.type, f"a value would change ({error})") from None
    return pa.record_batch(arrays, schema=schema)


def _survey(name: str, raw: Raw, chooser: Chooser, choice: Choice | None = None) -> tuple[Finding, pa.Array]:
    rule, is_json = chooser.rule(name), not isinstance(raw, pa.Array)
    if isinstance(raw, parsing.Parsed):
        if name not in chooser.rules and not choice:
            return parsing.survey(raw.array)
        raw = raw.array if not choice and raw.array.type == types.TEXT else raw.values()
    if isinstance(raw, list):
        if name not in chooser.rules:
            try:
                return records.survey(raw, choice.type if choice else None)
            except TidemillError as error:
                raise TidemillError(f"The column '{name}' cannot be read: {error}") from None
        raw = records.as_text(raw)
    if is_json:
        rule = replace(rule, decimal=rule.decimal or ".")
    if choice and choice.type == types.TEXT:
        rule = replace(rule, family="text")
    elif choice and choice.way:
        rule = replace(rule, decimal=choice.way) if choice.way in ".," else replace(rule, dates=choice.way)
    return cells.survey(raw, rule)


def _is_stale(finding: Finding, own: pa.DataType, choice: Choice) -> bool:
    if choice.type == types.TEXT and finding.family != "text":
        return True
    return bool(finding.doubt and choice.way != next(iter(finding.ways))) or not types.can_recast(own, choice.type)


def _in_order(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like `map`, with no more items taken than the threads can work on."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
