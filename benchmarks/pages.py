"""Times each page and API list under `tidemill up`, with many jobs and a long history.

usage: python benchmarks/pages.py [JOBS] [RUNS] [FOLDER]

The history is written straight into the state: a run every few seconds until now, one in ten of them of a single
job, and one in fifty failed. With FOLDER, the project is kept there for another sitting. Exits with 1 if anything
misses its target at the 95th percentile.
"""

import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

TIDEMILL = Path(sys.executable).with_name("tidemill")
EMAIL = "owner@example.com"
SAMPLES = 20
DAYS = 60
LOG_LINES = 100_000
PAGE_MS, SCHEDULE_MS = 100, 250


def project_file(count):
    """Chains of four. Their hours are far from now, so that no run competes with the timing."""
    hours = [(datetime.now(UTC).hour + ahead) % 24 for ahead in (3, 6, 9, 12, 15, 18, 21)]
    jobs = {"chatty": {"steps": {"talk": {"shell": f"seq {LOG_LINES}"}}}}
    for n in range(count - 1):
        stage = ("sync", "transform", "index", "deliver")[n % 4]
        minutes = "*" if n % 200 == 0 else n // 4 % 60
        when = {"after": f"job_{n - 1}"} if n % 4 else {"cron": f"{minutes} {','.join(map(str, hours))} * * *"}
        when |= {"due": "30m"} if stage == "deliver" else {}
        title = f"Quarterly reconciliation of regional ledger number {n}" if n % 3 else f"Job {n}"
        step = {"sql": f"select {n}", "connection": "other" if n == 7 else "warehouse"}
        jobs[f"job_{n}"] = {"title": title, "stage": stage, **when, "steps": {"work": step}}
    other = {"kind": "postgres", "url": "postgresql://127.0.0.1:1/never_used"}
    return json.dumps({"connections": {"other": other}, "jobs": jobs}, indent=1)


def fill(database, count):
    """Copies run 1, which is real."""
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("pragma cache_size = -500000")
        jobs = db.execute("select count(*) from store_job").fetchone()[0] - 1

        def at(later):
            seconds = f"(n - {count}) * {DAYS * 86400 / count} - 600 + {later}"
            return f"strftime('%Y-%m-%d %H:%M:%f', 'now', ({seconds}) || ' seconds')"

        status = "case when n % 50 = 7 then 'failed' when n % 5000 = 9 then 'cancelled' else 'succeeded' end"
        own = {"id": "n", "job_id": "j.id", "version_id": "j.version_id", "status": status, "trigger": "'schedule'"}
        own |= {"requested": at(0), "started": at(0), "ended": at("5 + n * 7 % 500"), "rows": "n * 31 % 90000"}
        own |= {
            "error": "iif(n % 50 = 7, 'The source did not answer.', null)",
            "requested_by_id": "nullif(n % 999 = 0, 0)",
        }
        names = [column[1] for column in db.execute("pragma table_info(store_run)")]
        db.execute(
            f"with recursive numbers(n) as (select 2 union all select n + 1 from numbers where n < {count}) "
            f"insert into store_run select {', '.join(own.get(name, f'r.[{name}]') for name in names)} "
            "from numbers cross join store_run as r cross join store_job as j "
            f"where r.id = 1 and j.id = 2 + iif(n % 10 = 0, 0, (n * 7 + n / 10) % {jobs})"
        )
        db.execute("update store_counter set value = ? where name = 'run'", [count])
        db.execute("update store_job set last_run = (select max(id) from store_run where job_id = store_job.id)")
        db.execute("update store_job set last_status = (select status from store_run where id = last_run)")


def addresses(runs):
    today = datetime.now(UTC).date()
    old = today - timedelta(days=DAYS - 5)
    pages = ["", "?job=job_0", "?job=job_1&flow=1", "?status=attention&q=ledger", "?job=job_0&edit=1"]
    pages += [
        "jobs",
        "jobs?q=ledger&start=500",
        "jobs/job_0/",
        "jobs/job_0/history",
        "jobs/new",
        "models",
        "connections",
    ]
    pages += ["settings/budget", "settings/audit"]
    pages += ["runs/1", "runs/1?q=777", "runs", "runs?run=1", f"runs?before={runs // 2}"]
    pages += [
        f"runs?{query}"
        for query in (
            *("tab=running", "tab=failed", "tab=failed&job=job_5", "status=cancelled", "status=skipped", "user=1"),
            *("job=job_0", "job=job_0&status=failed", "q=ledger", "stage=index", "connection=other", "type=custom SQL"),
            *(f"from={old}&to={old}", f"from={today + timedelta(days=1)}", f"stage=sync&status=failed&to={old}"),
        )
    ]
    days = ["", "?span=next", f"?day={old}", "?view=agenda", "?view=agenda&lane=job_0", "?type=deliver&start=100"]
    lists = ["jobs", "runs", "runs?job=job_0", f"runs?before={runs // 2}"]
    return [
        *((f"/w/main/{page}", PAGE_MS) for page in pages),
        *((f"/w/main/schedule{query}", SCHEDULE_MS) for query in days),
        *((f"/api/v1/workspaces/main/{path}", PAGE_MS) for path in lists),
        ("/api/v1/workspaces/main/forecast", SCHEDULE_MS),
    ]


def measure(client, runs):
    print(f"{'first':>7} {'median':>7} {'p95':>7} {'target':>7}  ms")
    met = True
    for address, target in addresses(runs):
        times = []
        for _ in range(SAMPLES + 1):
            started = time.perf_counter()
            client.get(address).raise_for_status()
            times.append((time.perf_counter() - started) * 1000)
        p95 = statistics.quantiles(times[1:], n=20, method="inclusive")[-1]
        met &= p95 <= target
        print(f"{times[0]:7.0f} {statistics.median(times[1:]):7.0f} {p95:7.0f} {target:7}  {address}", flush=True)
    return met


def main(folder, jobs, runs):
    def tidemill(*arguments, stdin=""):
        return subprocess.check_output([TIDEMILL, "-C", folder, *arguments], text=True, input=stdin).strip()

    folder.mkdir(exist_ok=True)
    (folder / "tidemill.yaml").write_text(project_file(jobs))  # a kept one's hours may have come by now
    if not (folder / ".tidemill").exists():
        tidemill("run", "chatty")
        tidemill("user", "add", EMAIL, "--role", "owner", "--password-stdin", stdin="only for timing\n")
        fill(folder / ".tidemill" / "state.db", runs)
    with subprocess.Popen([TIDEMILL, "-C", folder, "up", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.]+:\d+", line)))
            headers = {"Authorization": f"Bearer {tidemill('token', 'create', EMAIL)}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
                client.get(re.search(r"/link/\S+", tidemill("user", "link", EMAIL))[0])
                return measure(client, runs)
        finally:
            server.terminate()


if __name__ == "__main__":
    jobs, runs, kept = [*sys.argv[1:], *["2000", "1000000", ""][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(kept or scratch), int(jobs), int(runs)))
