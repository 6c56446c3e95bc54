"""The Runs page."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.support.browser import next_update
from tests.support.routes import visitor
from tests.web.history import record

PROJECT = """
connections: {drop: {kind: files, path: drop}}
models:
  crm.people: {kind: mapping, sql: "select id, '<i>' as tag from raw.people", cache: {}}
jobs:
  people: {title: People, sync: {from: drop, tables: {people: {path: people.csv}}}}
  marts: {title: Marts, cache: [crm.people]}
  broken: {title: Broken, suspend_after: 0, steps: {one: {shell: exit 3}}}
  slow: {title: Slow, steps: {nap: {shell: sleep 600}}}
"""


def titles(page):
    return page.locator("#rows tbody b")


def zone_at_noon():
    """So that no test straddles the viewer's midnight, and the viewer's day is seldom UTC's."""
    return f"Etc/GMT{(datetime.now(UTC).hour - 12) or 1:+}"


def test_todays_figures_and_dates_go_by_the_viewers_day(project, windows):
    project.define(PROJECT)
    zone = zone_at_noon()
    midnight = datetime.combine(datetime.now(ZoneInfo(zone)), time(), ZoneInfo(zone))
    project.up().run("broken")
    project.state("update store_run set requested = '2020-01-01 00:00:00', ended = '2020-01-01 00:00:00'")
    record(project, "broken", [midnight - timedelta(hours=hours) for hours in (25, 23, 22, 0.01)])
    record(project, "broken", [midnight - timedelta(seconds=5)], "failed")
    today = record(project, "broken", [midnight + timedelta(seconds=n) for n in range(110)])
    record(project, "broken", [midnight + timedelta(hours=1)], "failed")
    page = windows.sign_in(project, "/w/main/runs", timezone_id=zone)
    expect(page.locator("#successful .figure")).to_have_text("110")
    expect(page.locator("#successful")).to_contain_text("vs 2 by this time yesterday · 3 all day")
    expect(page.locator("#new-failed .figure")).to_have_text("1")

    rows = page.locator("#rows tbody tr")
    for button, first in [("Older", -50), ("Older", -100), ("Newer", -50)]:
        page.get_by_label(f"{button} runs").click()
        expect(rows.first).to_have_id(f"run-{today[first]}")
    page.get_by_label("Newer runs").click()
    expect(page.get_by_label("Newer runs")).to_be_disabled()
    yesterday = str(midnight.date() - timedelta(days=1))
    page.get_by_label("From", exact=True).fill(yesterday)
    page.get_by_label("To", exact=True).fill(yesterday)
    expect(rows).to_have_count(4)


def test_filters_columns_and_the_sql_preview(served, windows):
    served.run("people")
    served("run", "marts")
    served.ended(served.user("admin").post("/jobs/broken/runs").json()["id"])
    page = windows.sign_in(served, "/w/main/runs")
    filters = {
        "Status": ("Failed", "Broken"),
        "Stage": ("Sync", "People"),
        "Type": ("Cache", "Marts"),
        "Knowledge graph": ("crm", "Marts"),
        "Connection": ("drop", "People"),
        "User": ("admin@example.com", "Broken"),
    }
    for label, (value, title) in filters.items():
        page.get_by_label(label, exact=True).select_option(value)
        expect(titles(page)).to_have_text([title])
        page.get_by_role("link", name="Clear filters").click()
        expect(titles(page)).to_have_count(3)
    for text, title in [("1", "People"), ("mar", "Marts")]:
        page.get_by_role("searchbox").fill(text)
        expect(titles(page)).to_have_text([title])
    expect(page.locator("#rows tbody td")).to_contain_text(
        ["Succeeded", "Cache", "crm", "warehouse", "Command line", "2"]
    )
    expect(page.get_by_role("tooltip")).to_be_hidden()
    page.get_by_label("SQL of run").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("'<i>' as tag", ignore_case=True)
    expect(page.get_by_role("tooltip")).to_be_in_viewport(ratio=1)

    page.get_by_role("searchbox").fill("")
    page.get_by_label("1 failed runs of Broken").click()
    expect(titles(page)).to_have_text(["Broken"])
    expect(page.get_by_label("Status", exact=True)).to_have_value("failed")


def test_acknowledging_empties_the_tab_and_keeps_the_count(project, windows):
    project.define(PROJECT)
    runs = [project.up().run("broken")["id"], *(project.run("broken")["id"] for _ in range(6))]
    assert "acknowledged" in project("ack", runs[0]).stdout
    assert project.post(f"/runs/{runs[1]}/ack")["acknowledged"] is True
    page = windows.sign_in(project, "/w/main/runs?tab=failed", timezone_id=zone_at_noon())
    expect(page.locator("#nav-runs")).to_contain_text("5 failed")
    page.locator(f"#run-{runs[2]}").get_by_role("button", name="Acknowledge").click()
    expect(titles(page)).to_have_count(4)

    expect(page.get_by_role("button", name="Acknowledge selected")).to_be_disabled()
    page.get_by_label("Select all on this page").check()
    for run in runs[5:]:
        page.get_by_label(f"Select run {run}").press("Space")
    next_update(page)
    page.get_by_role("button", name="Acknowledge selected").click()
    expect(page.locator("#rows tbody .cell--job .sm")).to_have_text([str(runs[6]), str(runs[5])])
    page.get_by_role("button", name="Acknowledge all").click()
    expect(page.locator(".empty")).to_contain_text("No failures to review")
    expect(page.locator("#new-failed .figure")).to_have_text("7")
    expect(page.locator("#new-failed")).to_contain_text("0 to review · 7 acknowledged")

    project.post(f"/runs/{runs[0]}/retry")
    expect(titles(page)).to_have_count(1)
    project.post(f"/runs/{(slow := project.trigger('slow'))}/cancel")
    assert "Only a failed run" in project("ack", slow, status=2).stderr


def test_running_work_is_live_and_can_be_cancelled(served, windows):
    page = windows.sign_in(served, "/w/main/runs?tab=running")
    run = served.trigger("slow")
    expect(page.locator("#running")).to_contain_text("1 in Shell")
    duration = page.locator(f"#run-{run} td.num").nth(1)
    expect(duration).not_to_have_text(duration.inner_text())

    member = windows.sign_in(served, "/w/main/runs?tab=running", role="member")
    expect(member.get_by_role("button", name="Cancel")).to_be_disabled()
    page.locator(f"#run-{run} td.num").first.click()
    expect(page.locator("#panel")).to_be_focused()
    page.locator("#rows").get_by_role("button", name="Cancel").click()
    expect(page.locator(".empty")).to_contain_text("Nothing is running")
    expect(page.locator("#panel .badge").first).to_have_text("Cancelled")


def test_a_filter_finds_runs_however_far_off_they_are(served):
    def after(status, run):
        page = owner.get("/w/main/runs", params={"status": status, "after": run})
        return [int(each) for each in re.findall(r'<tr id="run-(\d+)"', page.text)][::-1]

    def newest(**filters):
        return [run["id"] for run in served.get("/runs", **filters)][::-1]

    served.run("broken")
    now, owner = datetime.now(UTC), visitor(served, "owner@example.com")
    old, between, new = (
        record(served, "broken", [now] * count, status)
        for count, status in ((60, "skipped"), (1200, "succeeded"), (60, "skipped"))
    )
    assert newest(status="skipped") == new[10:]
    assert newest(status="skipped", before=new[20]) == old[30:] + new[:20]
    assert newest(status="succeeded", tag="type=workflow", before=new[0]) == between[-50:]
    assert newest(status="skipped", tag="type=sync") == []
    assert after("skipped", old[0]) == old[1:51]
    assert after("skipped", old[29]) == old[30:] + new[:20]
