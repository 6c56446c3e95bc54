"""The Schedule page."""

from datetime import UTC, date, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.web.history import record

PROJECT = """
workspace: {timezone: Europe/Berlin}
connections: {drop: {kind: files, path: drop}}
jobs:
  people: {title: People, cron: "0 * * 3,10 *", sync: {from: drop, tables: {people: {path: people.csv}}}}
  marts: {title: Marts, after: [people], steps: {one: {shell: "true"}}}
  report: {title: Report, stage: deliver, after: [marts], steps: {one: {shell: "true"}}}
  busy: {title: Busy, cron: "* * 1 6 *", steps: {one: {shell: "true"}}}
  daily: {title: Daily, cron: "30 2 * * *", stage: index, steps: {one: {shell: "true"}}}
"""
BERLIN = {"timezone_id": "Europe/Berlin"}
# Far enough ahead to stay in the future.
FORWARD, BACK = date(2100, 3, 28), date(2100, 10, 31)


@pytest.fixture(scope="module", autouse=True)
def history(served):
    for job in ("people", "busy"):
        served.run(job)


def share(mark):
    """Where it stands and how wide it is, as shares of its lane."""
    return mark.evaluate("m => [m.offsetLeft, m.offsetWidth].map(pixels => pixels / m.parentNode.offsetWidth)")


@pytest.mark.parametrize(("day", "hours", "noon"), [(FORWARD, 23, 11), (BACK, 25, 13)])
def test_a_day_with_a_clock_change_has_its_own_hours(served, windows, day, hours, noon):
    page = windows.sign_in(served, f"/w/main/schedule?day={day}", **BERLIN)
    expect(page.locator("#clock-change")).to_contain_text(f"This day has {hours} hours")
    expect(page.locator("#lane-people .mark--start")).to_have_count(hours)
    expect(page.locator("#lane-report .mark--after")).to_have_count(hours)
    expect(page.locator("#lane-daily .mark--start")).to_have_count(1)
    assert share(page.locator(".tick", has_text="12:00"))[0] == pytest.approx(noon / hours, abs=0.003)
    page.get_by_label("Timezone").select_option("UTC")
    expect(page.locator("#clock-change")).to_have_count(0)
    expect(page.locator("#lane-daily .mark--start")).to_have_count(1)
    assert share(page.locator(".tick", has_text="12:00"))[0] == pytest.approx(0.5, abs=0.003)


def test_the_agenda_tags_each_event_and_filters(served, windows):
    page = windows.sign_in(served, "/w/main/schedule?day=2100-03-02", role="member", **BERLIN)
    page.get_by_role("link", name="In time order").press("Enter")
    rows = page.locator("#agenda tbody tr")
    expect(rows).to_have_count(73)
    expect(rows.locator(".badge")).to_contain_text(["Scheduled", "After sync", "After Marts"])
    expect(rows.first.locator("time")).to_have_attribute("title", "2100-03-01 23:00:00 UTC")
    page.get_by_label("Type").select_option("Index builds")
    expect(rows).to_contain_text(["02:30"])
    page.get_by_label("Type").select_option("All types")
    page.get_by_role("searchbox").fill("rep")
    expect(rows).to_have_count(24)

    served.post("/jobs/marts/pause")
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".empty")).to_contain_text("No runs or starts match")
    served.post("/jobs/marts/resume")


def test_moving_between_days(served, windows):
    page = windows.sign_in(served, "/w/main/schedule")
    today = date.fromisoformat(page.get_by_label("Date").input_value())
    expect(page.locator(".now")).to_have_count(1)
    page.get_by_label("Previous day").click()
    expect(page.get_by_label("Date")).to_have_value(str(today - timedelta(days=1)))
    expect(page.locator(".now, .lane .mark--start")).to_have_count(0)
    page.get_by_role("link", name="Next 24 hours").click()
    expect(page.locator("#lane-daily .mark--start")).to_have_count(1)
    assert share(page.locator(".tick--now"))[0] < 0.01
    page.get_by_label("Date").fill("2100-05-31")
    expect(page.get_by_role("link", name="Calendar day")).to_have_attribute("aria-current", "true")
    page.get_by_label("Next day").click()
    expect(page.locator("#lane-busy .mark--many")).to_have_text("1,320 starts")  # until midnight in Berlin
    page.get_by_role("link", name="Today").click()
    expect(page.get_by_label("Date")).to_have_value(str(today))


def test_bars_open_their_lane_and_more_can_be_loaded(served, windows):
    start = datetime(2020, 5, 4, tzinfo=UTC)
    record(served, "people", [start - timedelta(hours=1)], took=timedelta(hours=4))
    record(served, "busy", [start + timedelta(hours=4, seconds=20 * n) for n in range(2100)])
    (failed,) = record(served, "people", [start + timedelta(hours=18)], "failed", timedelta(hours=8))
    page = windows.sign_in(served, "/w/main/schedule?day=2020-05-04")
    expect(page.locator("a.mark")).to_have_count(2000)
    page.get_by_role("link", name="Load more").click()
    expect(page.locator("a.mark")).to_have_count(2102)
    expect(page.locator("#more")).to_have_count(0)
    assert share(page.locator("#lane-people .mark--succeeded")) == pytest.approx([0, 3 / 24], abs=0.003)
    assert share(page.locator("#lane-people .mark--failed")) == pytest.approx([18 / 24, 6 / 24], abs=0.003)

    page.locator("#lane-people .mark--failed").click()
    expect(page.locator("#agenda tbody .badge")).to_have_text(["Recorded"] * 2)
    expect(page.locator("#agenda tr[aria-current]")).to_contain_text(f"Run {failed}")
    expect(page.locator("#agenda tr[aria-current]")).to_be_focused()


def test_model_runs_have_a_lane(served, windows):
    served.post("/sql", json={"sql": "create table notes as select 1 as id"})
    page = windows.sign_in(served, "/w/main/schedule")
    page.get_by_label("Type").select_option("Model runs")
    expect(page.locator(".lane__name > a")).to_have_text(["Model runs"])
    page.locator("a.mark--succeeded").click()
    page.locator("#agenda").get_by_role("link", name="Succeeded").click()
    expect(page.locator("#statement")).to_contain_text("create table notes")
    page.goto(f"{served.url}/w/main/runs")
    page.get_by_label("Type").select_option("Model run")
    expect(page.locator("#rows tbody tr")).to_have_count(1)


def test_a_phone_starts_in_time_order_and_no_page_overflows(served, windows):
    page = windows.sign_in(served, "/w/main/schedule", viewport={"width": 390, "height": 800})
    expect(page.locator("#agenda")).to_be_visible()
    for path in ("schedule?view=agenda", "schedule?view=timeline", "?job=people&edit=1", "runs?run=1", "runs/1"):
        page.goto(f"{served.url}/w/main/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
