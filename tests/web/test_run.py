"""One run: its steps, attempts and logs."""

import re

from playwright.sync_api import expect

PROJECT = """
connections: {drop: {kind: files, path: drop}}
jobs:
  people: {sync: {from: drop, tables: {people: {path: people.csv}}}}
  joined:
    sync:
      from: drop
      tables: {joined: {path: people.csv, enrich: "select * from extract join main.lookup using (id)"}}
  race:
    retries: 1
    retry_delay: 0s
    steps:
      slow: {shell: "until test -f second; do sleep 0.05; done"}
      last: {shell: "true", needs: slow}
      first: {shell: "test -f tried || { touch tried; echo '<b>oops</b>'; exit 1; }; echo better"}
      second: {shell: touch second, needs: first}
  chatty:
    steps:
      talk: {shell: "seq -f 'line %g' 100000; until test -f go; do sleep 0.05; done; echo the end"}
"""


def test_a_sync_shows_its_stages_and_retries_one(served, windows):
    run = served.run("joined")["id"]
    page = windows.sign_in(served, f"/w/main/runs?run={run}")
    fetch, enrich, transfer = (page.locator(f"#step-{position}") for position in range(3))
    expect(fetch).to_contain_text("From drop")
    expect(enrich.locator(".callout")).to_contain_text("lookup")
    expect(transfer).to_contain_text("Blocked")
    served.post("/sql", json={"sql": "create table main.lookup as select 1 as id"})
    served.state("update store_run set started = datetime(started, '-1 day')")
    enrich.get_by_role("button", name="Retry").click()
    expect(transfer).to_contain_text("1 row")
    expect(enrich).to_contain_text("2 attempts")
    expect(fetch).not_to_contain_text("attempts")
    expect(page.locator("#steps .span")).to_have_count(3)
    styles = [bar.get_attribute("style") for bar in page.locator("#steps .span i").all()]
    assert sum(float(re.search(r"--for: ([\d.]+)%", style)[1]) for style in styles) > 99  # no wait takes room

    page.get_by_label("joined.fetch: succeeded").click()
    expect(page.locator("#log .card__head")).to_contain_text("joined.fetch")


def test_extracts_and_refetch(served, windows):
    served.write("drop/people.csv", "id,name\n9007199254740993,<b>Bo</b>\n" + "".join(f"{n},\n" for n in range(150)))
    old, new = (served.run("people")["id"] for _ in range(2))
    page = windows.sign_in(served, f"/w/main/runs?run={old}")
    expect(page.locator("#step-1")).to_contain_text("Skipped")
    page.get_by_role("link", name="Overwritten").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Run {new}")
    expect(page.locator("#extracts")).not_to_contain_text("Overwritten")
    page.get_by_title("Preview people").click()
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(["9007199254740993", "<b>Bo</b>", ""])
    page.get_by_label("Next rows").click()
    expect(page.locator("tbody tr")).to_have_count(51)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 152

    page.goto(f"{served.url}/w/main/runs?run={new}")
    page.get_by_role("button", name="Refetch").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Run {new + 1}")
    expect(page.locator(".topbar .badge")).to_have_text("Succeeded")
    page.goto(f"{served.url}/w/main/runs?job=people")
    expect(page.locator("#rows .cell--job .sm")).to_have_text([str(new + 1), str(old)])
    expect(page.get_by_label("2 succeeded runs of people")).to_have_count(2)


def test_orders_and_attempts(served, windows):
    page = windows.sign_in(served, f"/w/main/runs/{served.run('race')['id']}", role="member")
    steps = page.locator(".steps b")
    expect(steps).to_have_text(["slow", "last", "first", "second"])
    page.get_by_role("link", name="Actual order").click()
    either = re.compile("slow|first")  # they start together
    expect(steps).to_have_text([either, either, "second", "last"])
    page.get_by_label("first: succeeded").press("Enter")
    expect(page.locator("#lines")).to_contain_text("better")
    page.get_by_label("Attempt").select_option("Attempt 1: failed")
    expect(page.locator("#lines")).to_contain_text("<b>oops</b>")


def test_a_long_log_is_live_searchable_and_whole_when_downloaded(served, windows):
    page = windows.sign_in(served, f"/w/main/runs/{served.trigger('chatty')}")
    expect(page.get_by_text("line 100000", exact=False).last).to_be_in_viewport()
    served.write("go", "")
    expect(page.locator("#lines > span", has_text="the end").last).to_be_in_viewport()
    assert page.locator("#lines > span").count() == 300

    page.get_by_role("searchbox").fill("LINE 7777")
    expect(page.locator("#lines mark")).to_have_text(["line 7777"] * 11)
    page.locator("#lines a").first.click()
    expect(page.locator("#lines > [aria-current]")).to_contain_text("line 7777")
    expect(page.locator("#lines > [aria-current] + span")).to_be_in_viewport()
    expect(page.locator("#lines > [aria-current] + span")).to_contain_text("line 7778")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text().count(" OUT line ") == 100_000
