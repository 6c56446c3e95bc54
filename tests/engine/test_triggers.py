import time

import httpx

from tests.support.programs import until


def test_a_webhook_starts_its_own_job_with_its_own_secret(project):
    project.define("""
        jobs:
          hooked: {webhook: true, steps: {it: {shell: "true"}}}
          other: {webhook: true, steps: {it: {shell: "true"}}}
          plain: {steps: {it: {shell: "true"}}}
    """)
    project.up()
    assert "Add `webhook: true`" in project("webhook", "plain", status=2).stderr
    old, secret = (project("webhook", "hooked").stdout.strip() for _ in range(2))

    def call(job, secret):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        return httpx.post(f"{project.url}/api/v1/hooks/main/{job}", headers=headers, trust_env=False)

    refused = [call("hooked", old), call("hooked", ""), call("other", secret), call("other", ""), call("plain", "")]
    assert [answer.status_code for answer in refused] == [404] * 5
    run = project.ended(call("hooked", secret).json()["id"])
    assert (run["status"], run["trigger"]) == ("succeeded", "webhook")
    project.post("/jobs/hooked/pause")
    assert call("hooked", secret).status_code == 409


def test_new_files_start_a_job_once_they_have_stopped_growing(project):
    project.define("""
        connections: {drop: {kind: files, path: drop}}
        jobs:
          job:
            on_files: {from: drop, path: "*.csv", every: 1s}
            steps: {it: {shell: "cat drop/*.csv | wc -l >> counted"}}
    """)
    project.write("drop/notes.txt", "")
    project.up().user()
    with (project.folder / "drop" / "a.csv").open("w") as file:
        for _ in range(25):
            print("row", file=file, flush=True)
            time.sleep(0.1)
    until(lambda: project.read("counted"))
    project.down()
    project.write("drop/b.csv", "row\n")
    project.up()
    until(lambda: project.read("counted").split() == ["25", "26"])
    assert [run["trigger"] for run in project.get("/runs")] == ["files", "files"]


def test_a_slot_fires_on_the_real_clock(project):
    project.define("""
        jobs:
          tick: {cron: "* * * * *", steps: {it: {sql: "create or replace table t as select $slot as slot"}}}
          next: {after: tick, steps: {it: {shell: "true"}}}
    """)
    project.up()
    follower, run = until(lambda: (runs := project.get("/runs"))[1:] and runs[0]["ended"] and runs, seconds=90)[-2:]
    assert (run["trigger"], run["status"], follower["started_by"]) == ("schedule", "succeeded", "After tick")
    assert project.post("/sql", json={"sql": "from t"}) == [{"slot": run["slot"]}]
    assert run["slot"].endswith(":00Z")
