"""The forecast on the Pipeline, Schedule and run pages."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

SLOT = (datetime.now(UTC) + timedelta(hours=3)).replace(second=0, microsecond=0)
EARLY = SLOT - timedelta(hours=1)
PROJECT = f"""
connections: {{drop: {{kind: files, path: drop}}}}
models: {{crm.people: {{sql: select * from raw.people, cache: {{}}}}}}
jobs:
  people: {{title: People, cron: "{EARLY:%M %H} * * *", sync: {{from: drop, tables: [people]}}}}
  marts: {{title: Marts, after: people, cache: crm.people}}
  report:
    title: Morning <report>
    cron: "{SLOT:%M %H} * * *"
    due: 10m
    deliver: {{query: from crm.people, to: {{via: drop, path: out/r.csv}}}}
"""


@pytest.fixture(scope="module", autouse=True)
def history(served):
    served.write("drop/people.csv", "id\n" + "1\n" * 30)
    for job in ("people", "report") * 3:
        served.run(job)


def test_the_strip_and_the_editor_say_when_it_will_arrive(served, windows):
    page = windows.sign_in(served, "/w/main/?job=report")
    card = page.locator("#forecast-report")
    for text in ("Morning <report>", "On time", f"{SLOT:%H:%M}", f"{SLOT + timedelta(minutes=10):%H:%M}"):
        expect(card).to_contain_text(text)
    page.get_by_role("link", name="Edit").click()
    later = SLOT + timedelta(minutes=7)
    page.get_by_label("Cron").fill(f"{later:%M %H} * * *")
    expect(page.locator("#when-effect td").nth(1)).to_contain_text(f"{SLOT:%H:%M}")
    expect(page.locator("#when-effect td").nth(2)).to_contain_text(f"{later:%H:%M}")


def test_the_schedule_marks_estimates_and_what_is_due(served, windows):
    page = windows.sign_in(served, "/w/main/schedule?span=next")
    expect(page.locator("#lane-marts .mark--after[title^=Estimated]")).to_have_count(1)
    expect(page.locator("#lane-report .mark--forecast")).to_have_count(1)
    expect(page.locator("#lane-report .mark--due")).to_have_count(1)


def test_a_short_step_is_flagged_and_a_failure_shows_its_cost(served, windows):
    served.write("drop/people.csv", "id\n1\n")
    page = windows.sign_in(served, f"/w/main/runs/{served.run('people')['id']}")
    expect(page.locator("#step-0")).to_contain_text("Far fewer rows than usual: it usually gives 30.")
    (served.folder / "drop/people.csv").unlink()
    failed = [served.run("people") for _ in range(2)][-1]
    for address in (f"runs/{failed['id']}", "?job=people"):
        page.goto(f"{served.url}/w/main/{address}")
        for text in ("1 delivery at risk", "raw.people, crm.people", "to deliver on time"):
            expect(page.locator("#impact")).to_contain_text(text)
    expect(page.locator("#forecast-report")).to_contain_text("People has failed 2 times in a row. Retry by")
