"""Writes a report's tables as CSV, Parquet or JSON."""

import codecs
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from tidemill.steps.deliver.sections import Section, file_name
from tidemill.warehouse.json import distinct_names, json_array
from tidemill.warehouse.spelling import text_array

Warn = Callable[[str], None]
# What a spreadsheet would run. A plain number is left alone: it can only be itself.
FORMULA = r"^\s*[=+@-]|^[\t\r]"
NUMBER = r"^([+-]?[0-9]*[.,]?[0-9]+|[+-])$"


def write_csv(section: Section, file: IO[bytes], warn: Warn) -> None:
    file.write(codecs.BOM_UTF8)  # or Excel takes it for the system's own encoding
    names, guarded = _guard(pa.array(section.schema.names, pa.string()))
    header = pa.schema([(name, pa.string()) for name in names.to_pylist()])
    pyarrow.csv.write_csv(header.empty_table(), file)
    for batch in section:
        columns = [column if _arrow_spells_it(column) else text_array(column) for column in batch.columns]
        for number, kind in enumerate(batch.schema.types):
            if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind):
                columns[number], changed = _guard(columns[number].cast(pa.string()))
                guarded += changed
        # A lone empty value would be a blank line, which readers pass over.
        options = pyarrow.csv.WriteOptions(include_header=False)
        if len(columns) == 1 and columns[0].null_count:
            columns = [pc.fill_null(columns[0].cast(pa.string()), "")]
        pyarrow.csv.write_csv(pa.record_batch(columns, header.names), file, options)
    if guarded:
        warn(f"{guarded:,} texts in {section.name} start like a formula, and have a ' before them. XLSX needs none.")


def _guard(texts: pa.Array) -> tuple[pa.Array, int]:
    risky = pc.match_substring_regex(texts, FORMULA)
    if not risky.true_count:
        return texts, 0
    risky = pc.and_not(risky, pc.match_substring_regex(texts, NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts), risky.true_count


def _arrow_spells_it(column: pa.Array) -> bool:
    types, kind = pa.types, column.type
    if types.is_date(kind):  # but not an infinite one
        extremes = pc.min_max(column.cast(pa.int32())).as_py().values()
        return all(day is None or abs(day) < 700_000 for day in extremes)
    # Past six places it turns to exponents.
    plain = (types.is_integer, types.is_floating, types.is_boolean, types.is_string, types.is_large_string)
    return bool(any(test(kind) for test in plain) or (types.is_decimal(kind) and kind.scale <= 6))


def write_parquet(section: Section, file: IO[bytes], warn: Warn) -> None:
    def storable(batch: pa.RecordBatch | pa.Table) -> pa.Table:
        # Parquet, as Arrow writes it, has no interval.
        columns = [text_array(c) if "interval" in str(c.type) else c for c in batch.columns]
        return pa.table(columns, distinct_names(batch.schema.names))

    with pyarrow.parquet.ParquetWriter(
        file, storable(section.schema.empty_table()).schema, compression="zstd"
    ) as writer:
        for batch in section:
            writer.write_table(storable(batch))


def write_json(sections: Iterable[Section], path: Path, by_name: bool) -> None:
    with path.open("wb") as file:
        for number, section in enumerate(sections):
            if by_name:
                file.write((b"," if number else b"{") + msgspec.json.encode(section.name) + b":")
            file.writelines(json_array(section))
        file.write(b"}\n" if by_name else b"")


def write_tables(sections: Iterable[Section], path: Path, format: str, warn: Warn) -> None:
    write = write_csv if format == "csv" else write_parquet
    if path.suffix != ".zip":
        for section in sections:
            with path.open("wb") as file:
                write(section, file, warn)
        return
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        stems: list[str] = []
        for section in sections:
            stems = distinct_names([*stems, file_name(section.name).lower()])
            with archive.open(f"{stems[-1]}.{format}", "w", force_zip64=True) as member:
                write(section, member, warn)
