"""What stands around every page."""

from playwright.sync_api import expect

from tests.support.programs import free_port


def test_a_spent_budget_and_alerts_that_do_not_get_out(project, windows):
    project.define(f"""
        workspace: {{budget: {{run_time: 0.1s}}, alerts: [{{via: mail, address: data@example.com}}]}}
        connections: {{mail: {{kind: smtp, url: "smtp://127.0.0.1:{free_port()}", sender: mill@example.com}}}}
        jobs: {{costly: {{steps: {{one: {{shell: "sleep 0.2; exit 1"}}}}}}}}
    """)
    project.up().run("costly")
    page = windows.sign_in(project, "/w/main/?job=costly")
    expect(page.locator("#budget-warning")).to_contain_text("Its jobs are held")
    expect(page.locator("#job-costly")).to_contain_text("Held")
    expect(page.locator("#alert-trouble")).to_contain_text("Alerts are not getting out")
    expect(page.locator("#panel .card__foot")).to_contain_text("Alert to data@example.com")

    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#notice")).to_contain_text("monthly budget")
    windows.refused(409)
    page.get_by_label("Dismiss").click()
    expect(page.locator("#notice")).to_be_hidden()
