"""What keeps Tidemill quick, held by counting rather than by timing."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import PASSWORD

PAGES = [
    *(
        f"/w/main/{page}"
        for page in ("", "?job=job0", "schedule", "runs", "runs/1", "jobs", "jobs/job0/history", "models")
    ),
    *(f"/api/v1/workspaces/main/{path}" for path in ("jobs", "runs", "runs/1")),
]


def count(project, *arguments):
    program = Path(__file__).parent / "support" / "counting.py"
    return json.loads(
        subprocess.check_output([sys.executable, "-P", program, *arguments], cwd=project.folder, env=project.env)
    )


def chain(length, step="shell: 'true'"):
    return ", ".join(f"s{n}: {{{step}, needs: [{f's{n - 1}' if n else ''}]}}" for n in range(length))


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        (["--help"], {"django", "pydantic", "rich", "ruamel", "pyarrow", "duckdb", "sqlglot", "httpx"}),
        (["runs"], {"ruamel", "pyarrow", "duckdb", "sqlglot", "httpx", "psycopg", "celery", "ninja", "jinja2"}),
    ],
)
def test_a_quick_command_loads_no_heavy_library(project, command, unwanted):
    project.define("jobs: {job: {steps: {it: {shell: 'true'}}}}")
    project("apply")
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = set(re.findall(r"\| +(\w+)", project(*command).stderr))
    assert "typer" in loaded
    assert loaded & unwanted == set()


def test_no_page_asks_more_as_jobs_steps_and_runs_grow(project):
    def queries(size):
        jobs = [f"job{n}: {{after: job0, steps: {{{chain(1)}}}}}" for n in range(1, size)]
        project.define(f"jobs: {{job0: {{cron: '0 0 1 1 *', steps: {{{chain(size)}}}}}, {', '.join(jobs)}}}")
        project("run", "job0")
        return count(project, "pages", *PAGES)

    project.define("")
    project("user", "add", "owner@example.com", "--role", "owner", "--password-stdin", stdin=f"{PASSWORD}\n")
    project.write("token", project("token", "create", "owner@example.com").stdout.strip())
    few, many = queries(2), queries(40)
    assert {page: found for page, found in many.items() if found > few[page]} == {}
    assert max(many.values()) <= 40, many


def test_a_step_in_a_chain_costs_one_commit(project):
    project.write("tasks.py", "def nothing(): pass")
    project.define(f"""jobs: {{job: {{steps: {{{chain(200, "python: 'tasks:nothing'")}}}}}}}""")
    project("apply")
    found = count(project, "run", "job")
    # Besides those, the clock brings about a round for news of a slow start, ten times a second at most.
    assert (found["status"], found["commits"] <= 200 + 11 * found["seconds"] + 2) == ("succeeded", True), found
    assert found["statements"] <= 3 * found["commits"] + 10, found
