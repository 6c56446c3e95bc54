"""Runs at chosen times, which no test could wait for."""

import sqlite3
from contextlib import closing
from datetime import UTC, timedelta


def record(project, job, starts, status="succeeded", took=timedelta(seconds=1)):
    """Copies the job's first run. As in real history, each call's runs must be later than those before."""

    def stored(instant):
        return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}".removesuffix(".000000")

    with closing(sqlite3.connect(project.folder / ".tidemill" / "state.db", timeout=30)) as db, db:
        own = {"id": ":id", "status": ":status", "requested": ":start", "started": ":start", "ended": ":end"}
        columns = ", ".join(own.get(name, f"[{name}]") for _, name, *_ in db.execute("pragma table_info(store_run)"))
        counter = "update store_counter set value = value + ? where name = 'run' returning value"
        ((last,),) = db.execute(counter, [len(starts)]).fetchall()
        ids = range(last - len(starts) + 1, last + 1)
        db.executemany(
            f"insert into store_run select {columns} from store_run "
            "where job_id = (select id from store_job where name = :job) order by id limit 1",
            [
                {"id": run, "job": job, "status": status, "start": stored(start), "end": stored(start + took)}
                for run, start in zip(ids, starts, strict=True)
            ],
        )
    return list(ids)
