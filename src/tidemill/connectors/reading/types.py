"""From findings to Arrow types, and from a chunk's own type to that of its column."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tidemill.connectors.reading.findings import Family, Finding, Fit, Seen
from tidemill.connectors.reading.numbers import decimal_type

TEXT = pa.string()
DECLARED: dict[str, tuple[Family, pa.DataType | None]] = {
    "text": ("text", TEXT),
    "integer": ("number", pa.int64()),
    "number": ("number", None),
    "decimal": ("number", None),
    "double": ("number", pa.float64()),
    "boolean": ("boolean", pa.bool_()),
    "date": ("date", pa.date32()),
    "timestamp": ("date", pa.timestamp("us")),
    "timestamptz": ("date", pa.timestamp("us", "UTC")),
}
# More decimals than this come from a program that printed doubles.
MOST_DECIMALS = 12


def declared(name: str) -> tuple[Family, pa.DataType | None]:
    kind, *size = re.findall(r"\w+", name)
    return ("number", pa.decimal128(*map(int, size))) if size else DECLARED[kind]


def infer(finding: Finding, way: str | None = None, before: str = "") -> pa.DataType:
    """`before` names the type that the column had in the last sync."""
    fit = finding.ways[way] if way else next(iter(finding.ways.values()), Fit())
    match finding.family:
        case "number":
            is_code = Seen.CODE in fit.seen and not fit.seen & (Seen.FRACTION | Seen.NEGATIVE)
            return TEXT if is_code or fit.seen & (Seen.ZEROS | Seen.MONEY) else number_type(fit, before)
        case "date" if Seen.ZONED in fit.seen:
            return TEXT if Seen.ZONELESS in fit.seen else pa.timestamp("us", "UTC")
        case "date":
            return pa.timestamp("us") if Seen.TIME in fit.seen else pa.date32()
        case "boolean":
            return pa.bool_()
        case "list":
            return pa.list_(infer(finding.children["item"]))
        # SQL has no struct without fields. The type waits for the first object that has some.
        case "object" if not finding.children:
            return pa.null()
        # Nor can it tell `id` from `ID`.
        case "object" if len(finding.children) == len({key.lower() for key in finding.children if key}):
            return pa.struct({key: infer(child) for key, child in finding.children.items()})
        case "empty" if finding.example is None:
            return pa.null()
    return TEXT


def number_type(fit: Fit, before: str = "") -> pa.DataType:
    decimal = decimal_type(fit)
    printed = fit.scale > MOST_DECIMALS and not before.startswith(("decimal", "int"))
    if Seen.BEYOND_DOUBLE not in fit.seen and (printed or before == "double" or decimal is None):
        return pa.float64()
    if fit.scale == 0 and Seen.BEYOND_INTEGER not in fit.seen:
        return pa.int64()
    return decimal or TEXT


def staying_text(kind: pa.DataType, path: str, kept: dict[str, str], adding: bool) -> pa.DataType:
    """Notes the nested fields that are text. While rows are only added, they stay so, whatever they look like."""
    if kind == TEXT or (adding and kept.get(path) == "string"):
        kept[path] = "string"
        return TEXT
    kept.pop(path, None)
    if pa.types.is_struct(kind):
        return pa.struct({f.name: staying_text(f.type, f"{path}.{f.name}", kept, adding) for f in kind})
    return pa.list_(staying_text(kind.value_type, f"{path}[]", kept, adding)) if pa.types.is_list(kind) else kind


def can_recast(source: pa.DataType, target: pa.DataType) -> bool:
    """A number that turns out to be text must be read again, for its spelling."""
    if pa.types.is_struct(source) and pa.types.is_struct(target):
        return all(can_recast(field.type, target.field(field.name).type) for field in source)
    if pa.types.is_list(source) and pa.types.is_list(target):
        return can_recast(source.value_type, target.value_type)
    return target != TEXT or source in (TEXT, pa.null())


def recast(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Raises ArrowInvalid rather than change a value."""
    source = values.type
    if source == target:
        return values
    if values.null_count == len(values) or target == pa.null() or (source == TEXT and pc.max(values).as_py() == ""):
        return pa.nulls(len(values), target)
    if pa.types.is_struct(target):
        parts = dict(zip(source.names, values.flatten(), strict=True))
        children = [recast(parts.get(field.name, pa.nulls(len(values))), field.type) for field in target]
        return pa.StructArray.from_arrays(children, fields=list(target), mask=values.is_null())
    if pa.types.is_list(target):
        items = recast(values.values, target.value_type)
        return pa.ListArray.from_arrays(values.offsets, items, target, mask=values.is_null())
    # Arrow's direct casts between these round, or refuse by the type's width rather than the values'.
    if pa.types.is_floating(target) or (pa.types.is_decimal(target) and not pa.types.is_decimal(source)):
        values = values.cast(TEXT)
    result = values.cast(target)
    if pa.types.is_date(target) and pc.any(pc.not_equal(result.cast(source), values)).as_py():
        raise pa.ArrowInvalid("some values have a time of day")
    return result
