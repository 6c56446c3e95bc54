"""SQLMesh, with FULL models in a DuckDB file. Imports are not timed."""

import json
import time
from datetime import date, timedelta
from pathlib import Path

from answering import answer
from sqlmesh import Context

START = date(2024, 1, 1)
DATABASE = {
    "type": "duckdb",
    "database": "bench_db.duckdb",
    "connector_config": {"autoinstall_known_extensions": False},
}
CONFIG = {
    "gateways": {"local": {"connection": DATABASE}},
    "model_defaults": {"dialect": "duckdb", "start": str(START)},
    "disable_anonymized_analytics": True,
}


def define(models):
    Path("config.yaml").write_text(json.dumps(CONFIG))
    Path("models").mkdir()
    for name, sql in models.items():
        Path("models", f"{name}.sql").write_text(f"MODEL (name {name}, kind FULL);\n{sql}")


def build(number, check):
    """The first build is a plan. Each later one is the next day's run, which makes every model again."""
    began, day = time.perf_counter(), str(START + timedelta(days=number + 1))
    context = Context(paths=Path.cwd())
    if number:
        assert context.run(execution_time=day, skip_janitor=True).is_success
    else:
        context.plan(auto_apply=True, no_prompts=True, skip_tests=True, execution_time=day)
    seconds, (found,) = time.perf_counter() - began, context.engine_adapter.fetchone(check)
    context.close()
    return seconds, found


if __name__ == "__main__":
    answer(define, build)
