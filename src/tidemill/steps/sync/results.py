"""A warehouse's result, with the types that it sends as text."""

from collections.abc import Iterator

import pyarrow as pa

from tidemill.connectors.arrow import as_json, as_uuid, empty_batch
from tidemill.warehouse.protocol import TYPE

RESTORERS = {b"JSON": as_json, b"JSONB": as_json, b"UUID": as_uuid}


def typed_batches(reader: pa.RecordBatchReader) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    restorers = [
        RESTORERS.get((field.metadata or {}).get(TYPE, b"").upper()) if pa.types.is_string(field.type) else None
        for field in reader.schema
    ]

    def restore(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [how(values) if how else values for how, values in zip(restorers, batch.columns, strict=True)]
        return pa.record_batch(columns, names=batch.schema.names)

    return restore(empty_batch(reader.schema)).schema, map(restore, reader)
