"""The JSON Schema of tidemill.yaml, for editors. It is made from the same definitions that check the file."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from tidemill.spec.connections.base import connection_kinds
from tidemill.spec.project import ProjectFile
from tidemill.spec.steps import step_kinds
from tidemill.spec.sync_tables import table_definition


def project_schema() -> dict[str, Any]:
    connections = [kind for name, kind in connection_kinds.all().items() if name != "embedded"]
    steps = [kind for kind in step_kinds.all().values() if kind.by_users]
    tables = {
        table_definition(name): None for name, kind in connection_kinds.all().items() if "source" in kind.connectors
    }
    models: list[type[BaseModel]] = [ProjectFile, *connections, *steps, *tables]
    references, schema = models_json_schema([(model, "validation") for model in models])
    known = schema["$defs"]

    def any_of(kinds: Iterable[type[BaseModel]]) -> dict[str, Any]:
        return {"anyOf": [references[kind, "validation"] for kind in kinds]}

    # Which keys these have depends on their kind.
    known["Connection"], known["Step"] = any_of(connections), any_of(steps)
    by_name = {"type": "object", "additionalProperties": {"anyOf": [*any_of(tables)["anyOf"], {"type": "null"}]}}
    known["Sync"]["properties"]["tables"] = {"anyOf": [by_name, {"type": "array", "items": {"type": "string"}}]}
    for kind in connections:
        known[kind.__name__].setdefault("required", []).append("kind")
    # The short forms that these accept.
    for definition in known.values():
        for key, field in definition.get("properties", {}).items():
            if field.get("type") == "array" or key == "text":
                short = [field.get("items", {}), {"type": "string"}, {"type": "array", "items": {"type": "string"}}]
                definition["properties"][key] = {"description": field.get("description", ""), "anyOf": [field, *short]}
    for name, types in {
        "CacheJob": ["array", "string"],
        "Http": ["string"],
        "ColumnRule": ["string"],
        "Cache": ["boolean"],
        "Model": ["null"],
    }.items():
        known[name] = {"anyOf": [known[name], {"type": types}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **known.pop("ProjectFile"), "$defs": known}
