"""The index step. A row is known by a digest of its values, so only rows that differ are touched."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tantivy import IndexWriter, Query
from xxhash import xxh3_64_intdigest

from tidemill.core.errors import TidemillError
from tidemill.core.words import counted
from tidemill.spec.index import IndexStep, Searchable
from tidemill.steps.context import Context
from tidemill.steps.index.generations import DIGESTS, LAYOUT, ROW, SERIAL, Layout, layout_of
from tidemill.steps.index.shared import generations_of
from tidemill.steps.index.words import fold
from tidemill.steps.order import Result
from tidemill.warehouse.columns import column_named
from tidemill.warehouse.json import as_texts, distinct_names, json_rows

DIGEST = "digest"
# Documents are found by a serial number, since random digests would take longer to index than their text.
DOCUMENTS = pa.schema({DIGEST: pa.uint64(), SERIAL: pa.int64()})
WRITER_BYTES = 200_000_000
# Rows are compared with the old index in pieces this large, since each comparison hashes all the old digests.
PIECE = 250_000
SLICE = 4000
_LINES = msgspec.json.Encoder()


def run(step: IndexStep, context: Context) -> Result:
    index = step.index
    generations = generations_of(context.workspace.home, context.order.job_id)
    context.resources.enter_context(context.storage.using(generations.folder))
    current = generations.current()  # before the query, so that old rows never follow a newer generation
    reader = context.warehouse(index.connection).read(index.query, context.parameters)
    key, text, filters = (
        [column_named(reader.schema, name, option) for name in getattr(index, option)]
        for option in ("key", "text", "filters")
    )
    layout = Layout(
        distinct_names(reader.schema.names), dict(zip(text, index.text.values(), strict=True)), filters, index.language
    )
    base = current if current and _same_fields(layout_of(current), layout) else None
    old = _documents(base)
    draft = generations.draft(base)
    writer = layout.open(draft).writer(WRITER_BYTES)

    first = (pc.max(old[SERIAL]).as_py() or 0) + 1
    seen, fresh, keys, added = [pa.array([], pa.uint64())], [old.slice(0, 0)], [], 0
    for piece in _pieces(reader, PIECE) if base else _slices(reader):
        rows = json_rows(piece)
        seen.append(digests := pa.array(list(map(xxh3_64_intdigest, rows)), pa.uint64()))
        keys.append(piece.select(key))
        if base:
            new = pc.indices_nonzero(pc.invert(pc.is_in(digests, old[DIGEST])))
            piece, digests, rows = piece.take(new), digests.take(new), [rows[number] for number in new.to_pylist()]
        serials = range(first + added, first + added + len(rows))
        _add(writer, layout, piece, rows, serials)
        fresh.append(pa.table([digests, pa.array(serials, pa.int64())], schema=DOCUMENTS))
        added += len(rows)
        context.progress("Indexing", rows=added)

    _check(index, keys, 0 if keys else len(_documents(current)))
    still = pc.is_in(old[DIGEST], pa.chunked_array(seen)) if base else pa.array([], pa.bool_())
    kept, gone = pa.concat_tables([old.filter(still), *fresh]), old.filter(pc.invert(still))
    if len(gone):
        writer.delete_documents_by_query(Query.term_set_query(layout.schema(), SERIAL, gone[SERIAL].to_pylist()))
    writer.commit()
    writer.wait_merging_threads()
    (draft / LAYOUT).write_bytes(msgspec.json.encode(layout))
    pq.write_table(kept, draft / DIGESTS, compression="none", use_dictionary=False)
    generations.publish(draft)
    how = f"{added:,} new or changed, {len(gone):,} old taken out" if base else "built in full"
    return Result(rows=added, detail=f"{counted(len(kept), 'document')}: {how}")


def _same_fields(one: Layout, other: Layout) -> bool:
    """Weights apply when searching, so changing them costs no rebuild."""
    return list(one.weights) == list(other.weights) and one == msgspec.structs.replace(other, weights=one.weights)


def _documents(generation: Path | None) -> pa.Table:
    return pq.read_table(generation / DIGESTS) if generation else DOCUMENTS.empty_table()


def _slices(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """Small enough that tantivy's threads never run dry while the next is prepared."""
    for batch in reader:
        for start in range(0, batch.num_rows, SLICE):
            yield pa.Table.from_batches([batch.slice(start, SLICE)])


def _pieces(reader: pa.RecordBatchReader, least: int) -> Iterator[pa.Table]:
    batches: list[pa.RecordBatch] = []
    for batch in reader:
        batches += [batch] if batch.num_rows else []
        if sum(map(len, batches)) >= least or sum(each.nbytes for each in batches) > WRITER_BYTES // 4:
            yield pa.Table.from_batches(batches)
            batches = []
    if batches:
        yield pa.Table.from_batches(batches)


def _add(writer: IndexWriter, layout: Layout, piece: pa.Table, rows: list[bytes], serials: range) -> None:
    fields: dict[str, Iterable[object]] = {ROW: rows, SERIAL: serials}
    fields |= {f"filter{number}": as_texts(piece[name]) for number, name in enumerate(layout.filters)}
    for number, name in enumerate(layout.weights):
        texts = as_texts(piece[name])
        if not "".join(filter(None, texts)).isascii():
            texts = [text and fold(text) for text in texts]
            fields[f"phrases{number}"] = [None if not text or text.isascii() else text for text in texts]
        fields |= dict.fromkeys([f"text{number}", *([f"stem{number}"] if layout.stems else [])], texts)
    # As JSON, a document crosses into tantivy in one call.
    documents = list(map(_document(tuple(fields)), *fields.values(), strict=True))
    for line in _LINES.encode_lines(documents).decode().split("\n")[:-1]:
        writer.add_json(line)


@cache
def _document(fields: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Document", [(name, object, None) for name in fields], omit_defaults=True, gc=False)


def _check(index: Searchable, keys: list[pa.Table], emptied: int) -> None:
    stays = "The index is as it was."
    if emptied and not index.allow_empty:
        raise TidemillError(
            f"The query gave no rows, where it gave {emptied:,}. {stays} If that is right, set allow_empty."
        )
    if not keys:
        return
    table, named = pa.concat_tables(keys), ", ".join(index.key)
    if empty := max(column.null_count for column in table.columns):
        raise TidemillError(
            f"The key ({named}) is empty in {counted(empty, 'row')}. {stays} Leave such rows out of the query."
        )
    plain = [c.cast(c.type.storage_type) if isinstance(c.type, pa.BaseExtensionType) else c for c in table.columns]
    names = [str(number) for number in range(len(plain))]
    if len(pa.table(plain, names).group_by(names).aggregate([])) < len(table):
        tally = pa.table(plain, names).group_by(names).aggregate([([], "count_all")])
        example = tally.sort_by([("count_all", "descending")]).slice(0, 1)
        value = ", ".join(
            str(as_texts(example[name].cast(c.type))[0]) for name, c in zip(names, table.columns, strict=True)
        )
        raise TidemillError(f"The key ({named}) is not unique: {value} is repeated. {stays} Fix the query or the key.")
