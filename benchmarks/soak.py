"""Runs 300 jobs on short schedules, some failing, with pages open and retention on, and watches what they use.

usage: python benchmarks/soak.py [MINUTES]

It prints a line every two minutes, and fails if a slot did not run. History is kept for a day at least, so runs are
made to look older. Each job keeps its latest 20 whatever their age, so the disk levels off after 20 minutes.
"""

import json
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.browser import Windows, chromium
from tests.support.project import Project

EVERY_MINUTE = {"cron": "* * * * *", "suspend_after": 0}
PAGES = ("", "schedule", "runs")
STEPS = {
    "shell": (100, {"shell": "echo hello"}),
    "sql": (70, {"sql": "select count(*) from range(1000)"}),
    "python": (40, {"python": "tasks:work"}),
    "failing": (30, {"shell": "echo no; exit 1", "retries": 1}),
}
CHAINS = 15


def definitions():
    jobs = {
        f"{kind}_{n}": EVERY_MINUTE | {"steps": {"it": step}}
        for kind, (count, step) in STEPS.items()
        for n in range(count)
    }
    models = {}
    for n in range(CHAINS):
        tables = {f"t{n}": {"path": "orders.csv", "mode": "merge", "key": "id"}}
        models[f"m.total{n}"] = {"sql": f"select sum(amount) as amount from raw.t{n}", "cache": {}}
        index = {"query": f"select id, note from raw.t{n}", "key": "id", "text": "note"}
        report = {"query": f"select * from m.total{n}", "to": [{"via": "out", "path": f"{n}.xlsx"}]}
        jobs |= {
            f"sync_{n}": EVERY_MINUTE | {"sync": {"from": "drop", "tables": tables, "retention": {"fetches": 3}}},
            f"cache_{n}": {"after": f"sync_{n}", "cache": f"m.total{n}"},
            f"index_{n}": {"after": f"sync_{n}", "index": index},
            f"report_{n}": EVERY_MINUTE | {"due": "1m", "deliver": report},
        }
    connections = {"drop": {"kind": "files", "path": "."}, "out": {"kind": "files", "path": "out"}}
    return {"workspace": {"history": "1d"}, "connections": connections, "models": models, "jobs": jobs}


def age(project):
    """As if two days had passed for all but the latest runs, and an hour since the last sweep."""
    project.state("update store_run set ended = datetime('now', '-2 days') where ended < datetime('now', '-2 minutes')")
    (project.folder / ".tidemill" / "swept").unlink(missing_ok=True)


def usage(project):
    memory = files = threads = 0
    for process in (processes := project.processes()):
        with suppress(psutil.Error):
            memory, files = memory + process.memory_full_info().pss, files + process.num_fds()
            threads += process.num_threads()
    disk = 0
    for path in (project.folder / ".tidemill").rglob("*"):
        with suppress(FileNotFoundError):
            disk += path.stat().st_blocks * 512
    [(made, kept)] = project.state("select max(id), count(*) from store_run")
    server = psutil.Process(project.server.pid).memory_full_info().pss
    return [made or 0, kept, server >> 20, memory >> 20, files, threads, len(processes), disk >> 20]


def main(minutes):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Project(Path(folder, "soak"))) as project,
        chromium() as browser,
    ):
        project.define(json.dumps(definitions()))
        project.write("tasks.py", "def work(): print(sum(range(1000)))")
        project.write("orders.csv", "id,amount,note\n1,1,first\n")
        project.up()
        windows, slots = Windows(browser), {}
        pages = [windows.sign_in(project, f"/w/main/{page}") for page in PAGES]
        print("minute    runs    kept  up, MB all, MB   files threads   procs disk MB")
        for minute in range(1, minutes + 1):
            # Ten seconds before the next slot, when the last one's work should be over.
            pages[0].wait_for_timeout((60 - (time.time() + 10) % 60) * 1000)
            rows = "".join(f"{n},{n + minute},order {n} of minute {minute}\n" for n in range(1000))
            project.write("orders.csv", f"id,amount,note\n{rows}")
            found = project.state("select job_id, slot, status from store_run where slot is not null")
            slots |= {(job, slot): status for job, slot, status in found}
            age(project)
            if minute % 2 == 0:
                print("".join(f"{figure:8}" for figure in [minute, *usage(project)])[2:], flush=True)
        windows.close()
        assert project.down() == 0
        jobs, instants = ({key[part] for key in slots} for part in (0, 1))
        missed = len(jobs) * len(instants) - sum(status != "skipped" for status in slots.values())
        print(f"{len(jobs)} scheduled jobs, {len(instants)} slots each. Missed or skipped: {missed}.")
        assert "Traceback" not in project.log, project.log[project.log.index("Traceback") :][:3000]
        assert windows.errors == []
        return missed > 0 or len(instants) < minutes - 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 30))
