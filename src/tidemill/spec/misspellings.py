"""Tables that are read but never made, and whose names are close to one that is."""

from collections.abc import Iterator
from difflib import get_close_matches

from tidemill.spec.lineage import Catalog
from tidemill.spec.project import Project
from tidemill.spec.syntax import DEFAULT_SCHEMAS

# For a table's own name, since a schema has many that are a little alike.
LIKENESS = 0.8


def misspellings(project: Project) -> Iterator[str]:
    """Only worth a warning: other programs may make tables in the warehouse."""
    catalog = Catalog(project.models)
    steps = [(job, step) for job, steps in project.steps.items() for step in steps.values()]
    made = {*catalog.live, *catalog.cached, *(table.lower() for _, step in steps for table in step.writes)}
    # A job also reads what its models do, and the model is the one to correct.
    readers = {table.lower(): ("job", job) for job, step in steps for table in step.reads}
    readers |= {table: ("model", name) for name, model in project.models.items() for table in model.reads}
    for table in sorted(readers.keys() - made):
        kind, name = readers[table]
        if ":" not in table and (meant := _nearest(table, made - {name.lower()})):
            yield f"The {kind} {name} reads {table}, which no job or model makes. Did you mean {meant}?"


def _nearest(table: str, made: set[str]) -> str | None:
    schema, _, name = table.partition(".")
    others = sorted(other.partition(".")[::2] for other in made if ":" not in other)
    if names := get_close_matches(name, [n for s, n in others if s == schema], 1, LIKENESS):
        return f"{schema}.{names[0]}"
    schemas = [s for s, n in others if n == name]
    # A name without a schema has been given the default one.
    schemas = schemas if schema in DEFAULT_SCHEMAS.values() else get_close_matches(schema, schemas, 1)
    return f"{schemas[0]}.{name}" if schemas else None
