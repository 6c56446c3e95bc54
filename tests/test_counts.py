"""What keeps Tidemill quick, held by counting rather than by timing."""

import json
import math
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from tests.support.project import PASSWORD
from tests.web.history import record

PAGES = [
    *(
        f"/w/main/{page}"
        for page in ("", "?job=job0", "schedule", "runs", "runs/1", "jobs", "jobs/job0/history", "models")
    ),
    *(f"/api/v1/workspaces/main/{path}" for path in ("jobs", "runs", "runs/1")),
]
# What the Schedule draws depends on whether its forecast is ready.
CALLS_FOR_A_JOB = {"/w/main/schedule": math.inf, "/api/v1/workspaces/main/jobs": 10}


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


def test_a_server_that_moves_no_data_loads_no_library_for_it(project):
    project.define("jobs: {job: {steps: {it: {shell: 'true'}}}}")
    project.up().run("job")
    mapped = " ".join(part.path for part in psutil.Process(project.server.pid).memory_maps())
    assert "pydantic_core" in mapped
    assert re.findall("pyarrow|duckdb|tantivy", mapped) == []


def test_no_page_asks_more_as_jobs_steps_and_runs_grow(project):
    def counts(jobs, steps, runs):
        others = [f"job{n}: {{after: [{f'job{n - 1}' * (n % 2)}], steps: {{{chain(1)}}}}}" for n in range(1, jobs)]
        project.define(f"jobs: {{job0: {{cron: '0 0 1 1 *', steps: {{{chain(steps)}}}}}, {', '.join(others)}}}")
        project("run", "job0", "--only")
        record(project, "job0", [datetime.now(UTC)] * runs)
        return count(project, "pages", *PAGES)

    def growth(what, before, after):
        return {page: after[page][what] - before[page][what] for page in PAGES}

    project.define("")
    project("user", "add", "owner@example.com", "--role", "owner", "--password-stdin", stdin=f"{PASSWORD}\n")
    project.write("token", project("token", "create", "owner@example.com").stdout.strip())
    few, full, many = counts(2, 2, 1), counts(105, 10, 70), counts(205, 10, 70)
    assert {page: more for page, more in growth("statements", few, many).items() if more > 0} == {}
    assert max(found["statements"] for found in many.values()) <= 40, many
    # Once its lists are full, a page does little more for each further job.
    each = {page: more / 100 for page, more in growth("calls", full, many).items()}
    assert {page: calls for page, calls in each.items() if calls > CALLS_FOR_A_JOB.get(page, 2)} == {}


def test_no_list_of_runs_reads_more_as_history_grows(project):
    filters = ["", "tab=running", "tab=failed", "tab=failed&job=job", "status=cancelled", "job=job", "user=1"]
    filters += ["job=job&status=failed", "stage=index", f"tab=failed&after={10**18}", "from=2020-01-01&to=2020-01-01"]
    pages = [f"/w/main/runs?{query}" for query in filters] + ["/w/main/", "/w/main/jobs/job/history"]

    def work(runs):
        record(project, "job", [datetime.now(UTC) - timedelta(days=40)] * runs)
        return {page: found["work"] for page, found in count(project, "pages", *pages).items()}

    project.define(f"jobs: {{job: {{steps: {{{chain(1)}}}}}}}")
    project("run", "job")
    project("user", "add", "owner@example.com", "--role", "owner", "--password-stdin", stdin=f"{PASSWORD}\n")
    project.write("token", project("token", "create", "owner@example.com").stdout.strip())
    before, after = work(20_000), work(20_000)
    assert {page: (before[page], after[page]) for page in pages if after[page] > before[page] + 50} == {}


def test_a_step_in_a_chain_costs_one_commit(project):
    project.write("tasks.py", "def nothing(): pass")
    project.define(f"""jobs: {{job: {{steps: {{{chain(200, "python: 'tasks:nothing'")}}}}}}}""")
    project("apply")
    found = count(project, "run", "job")
    # Besides those, the clock brings about a round for news of a slow start, ten times a second at most.
    assert (found["status"], found["commits"] <= 200 + 11 * found["seconds"] + 2) == ("succeeded", True), found
    assert found["statements"] <= 3 * found["commits"] + 10, found
