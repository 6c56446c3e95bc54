from datetime import UTC, datetime, timedelta

from tests.support.inboxes import mail_server
from tests.support.programs import until


def test_a_failure_puts_a_delivery_at_risk_at_every_door_and_alerts_early(project):
    slot = (datetime.now(UTC) + timedelta(hours=2)).replace(second=0, microsecond=0)
    with mail_server() as inbox:
        project.write("drop/t.csv", "n\n1\n")
        project.define(f"""
            workspace: {{alerts: [{{via: mail, address: data@example.com}}]}}
            connections:
              drop: {{kind: files, path: drop}}
              mail: {{kind: smtp, url: "{inbox.url}", sender: r@example.com}}
            jobs:
              load: {{sync: {{from: drop, tables: [t]}}}}
              report:
                cron: "{slot.minute} {slot.hour} * * *"
                due: 10m
                deliver: {{query: from raw.t, to: {{via: drop, path: out/r.csv}}}}
        """)
        project.up()
        assert project.get("/forecast")[0]["reason"] == "report has succeeded 0 of the 3 times that an estimate needs."
        for job in ("load", "report") * 4:  # a pace needs three runs before its own
            run = project.run(job)
        [answer] = until(lambda: [each for each in project.get("/forecast") if each["expected"]])
        assert timedelta(0) < datetime.fromisoformat(answer["expected"]) - slot < timedelta(minutes=1)
        assert (datetime.fromisoformat(answer["due"]) - slot, answer["at_risk"]) == (timedelta(minutes=10), False)
        # The server may have worked its answer out a run earlier, so the estimates can differ a little.
        [own] = project.json("forecast")
        assert (own.keys(), own["due"], own["at_risk"]) == (answer.keys(), answer["due"], False)
        assert timedelta(0) < datetime.fromisoformat(own["expected"]) - slot < timedelta(minutes=1)
        assert project.get(f"/runs/{run['id']}/pace")["render"]["usual_rows"] == 1
        assert project.post("/jobs/report/effect", json={})["deliveries"][0][1]["expected"] is None
        assert project.get("/jobs/load/impact") == {
            "tables": ["raw.t"],
            "indexes": [],
            "deliveries": ["report"],
            "jobs": ["report"],
        }

        (project.folder / "drop/t.csv").unlink()
        project.run("load")
        [answer] = until(lambda: [each for each in project.get("/forecast") if each["at_risk"]])
        assert (answer["expected"], answer["cause"], answer["chain"]) == (None, "load", ["load", "report"])
        assert slot < datetime.fromisoformat(answer["retry_by"]) < slot + timedelta(minutes=10)
        assert "Retry by" in project("forecast").stdout
        until(lambda: len(inbox.messages) == 2)
    assert inbox.subjects == ["[main] load failed", "[main] report is at risk"]
    assert "Deliveries: report" in inbox.messages[0].get_content()
    assert "Retry load by" in inbox.messages[1].get_content()


def test_a_run_that_is_mended_by_a_retry_counts_as_a_success(project):
    project.define("jobs: {job: {cron: '0 0 1 1 *', due: 1h, steps: {it: {shell: test -e mended}}}}")
    project.up().write("mended", "")
    project.run("job")
    (project.folder / "mended").unlink()
    failed = project.run("job")
    until(lambda: "succeeded 1 of" in project.get("/forecast")[0]["reason"])
    project.write("mended", "")
    project.post(f"/runs/{failed['id']}/retry")
    until(lambda: "succeeded 2 of" in project.get("/forecast")[0]["reason"], seconds=30)
