"""Reads chunks of untyped columns into one typed table, in flat memory.

Each chunk is parsed, checked and converted by itself. The columns' types are known only when all have been seen, so
chunks are put aside on disk until then, and one that was read in another way than the whole is read again.
Where the reader of the table can start over, chunks are passed on at once for as long as the first one's types hold.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from tidemill.connectors.reading import cells, parsing, records, types
from tidemill.connectors.reading.choices import Choice, Chooser, misfit
from tidemill.connectors.reading.findings import Finding
from tidemill.connectors.reading.spool import Spool
from tidemill.core.errors import TidemillError

THREADS = min(os.cpu_count() or 1, 4)
# Text cells, or JSON values.
type Raw = pa.Array | list[Any] | parsing.Parsed
# May be called again, for the same values.
Chunk = Callable[[], dict[str, Raw]]


class Surveyed(NamedTuple):
    chunk: Chunk
    findings: dict[str, Finding]
    rows: int
    # Its values as it read them. None if they were not kept.
    batch: Callable[[], pa.RecordBatch] | None


def read_table(
    chunks: Iterable[Chunk],
    chooser: Chooser,
    spool: Spool,
    progress: Callable[[int], bool],
    restart: Callable[[], None] | None,
) -> Iterator[pa.RecordBatch]:
    """`progress` is given the rows so far, and says whether to go on. `restart` takes back what was yielded."""
    hopeful = restart is not None

    def survey(chunk: Chunk) -> Surveyed:
        columns = {name: _survey(name, raw, chooser) for name, raw in chunk().items()}
        batch = pa.record_batch({name: values for name, (_, values) in columns.items()})
        findings = {name: finding for name, (finding, _) in columns.items()}
        return Surveyed(chunk, findings, batch.num_rows, (lambda: batch) if hopeful else _put_aside(batch, spool))

    whole: dict[str, Finding] = {}
    parts, rows, guess = [], 0, None
    for part in in_order(survey, chunks):
        for name, finding in part.findings.items():
            whole[name] = whole.get(name, Finding()) + finding
        if hopeful:
            so_far = chooser.guess(whole)
            guess = guess or so_far
            hopeful = bool(guess) and so_far == guess
        if hopeful and guess:
            yield _finish(part, chooser, guess)
        parts.append(part._replace(batch=None) if hopeful else part)
        if not progress(rows := rows + part.rows):
            break
    choices = chooser.choose(whole)
    if not hopeful:
        if restart:
            restart()
        yield from in_order(partial(_finish, chooser=chooser, choices=choices), parts)


def _put_aside(batch: pa.RecordBatch, spool: Spool) -> Callable[[], pa.RecordBatch]:
    stored, schema = spool.keep(batch.serialize()), batch.schema
    return lambda: pa.ipc.read_record_batch(stored(), schema)


def _finish(part: Surveyed, chooser: Chooser, choices: dict[str, Choice]) -> pa.RecordBatch:
    batch = part.batch() if part.batch else pa.record_batch({})
    kept = zip(batch.schema.names, batch.columns, strict=True)
    columns = {name: values for name, values in kept if not _is_stale(part.findings[name], values.type, choices[name])}
    if len(columns) < len(part.findings):
        raw = part.chunk()
        columns |= {name: _survey(name, raw[name], chooser, choices[name])[1] for name in raw if name not in columns}
    return _conform(columns, part.rows, pa.schema({name: choice.type for name, choice in choices.items()}))


def _conform(columns: dict[str, pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    arrays = []
    for field in schema:
        try:
            arrays.append(types.recast(columns.get(field.name, pa.nulls(rows)), field.type))
        except pa.ArrowInvalid as error:
            raise misfit(field.name, field.type, f"a value would change ({error})") from None
    return pa.record_batch(arrays, schema=schema)


def _survey(name: str, raw: Raw, chooser: Chooser, choice: Choice | None = None) -> tuple[Finding, pa.Array]:
    rule, is_json = chooser.rule(name), not isinstance(raw, pa.Array)
    if is_json and rule.nulls:
        raw = records.without(raw.values() if isinstance(raw, parsing.Parsed) else raw, rule.nulls)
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


def in_order[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with no more items taken than the threads can work on."""
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
