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


def test_files_that_were_refused_show_until_they_are_mended(project, windows):
    project.define("jobs: {job: {steps: {it: {shell: 'true'}}}}")
    page = windows.sign_in(project.up(), "/w/main/")
    project.define("jobs: {job: {crn: '<b>', steps: {it: {shell: 'true'}}}}")
    expect(page.locator("#files-trouble")).to_contain_text("tidemill.yaml:1: jobs.job.crn")
    project.define("jobs: {job: {steps: {it: {shell: 'true'}}}}")
    expect(page.locator("#files-trouble")).to_have_count(0)


def test_the_tree_of_workspaces_their_runs_and_a_personal_timezone(project, windows):
    project.define("{}")
    project.up()
    project.post("/children", json={"name": "outlet"})
    outlet = project.user(workspace="outlet")
    outlet.post("/children", json={"name": "kiosk"}).raise_for_status()
    outlet.put(
        "/definitions/jobs/broken", json={"definition": {"steps": {"one": {"shell": "exit 1"}}}}
    ).raise_for_status()
    run = outlet.post("/jobs/broken/runs").json()["id"]
    page = windows.sign_in(project, "/w/main/runs?tab=failed")
    expect(page.locator(".empty")).to_contain_text("No failures")
    page.get_by_role("switch", name="Include child workspaces").click()
    expect(page.locator(f"#run-{run}")).to_contain_text("outlet")
    expect(page.locator("#nav-runs")).to_contain_text("1 failed")
    page.locator(f"#run-{run} [data-opens]").click()
    page.locator("#panel").get_by_role("button", name="Acknowledge").click()
    expect(page.locator(f"#run-{run}")).to_have_count(0)

    project.state("update store_user set timezone = 'Asia/Tokyo'")
    page.get_by_label("Workspace: main").press("Enter")
    tree = page.get_by_role("navigation", name="Workspaces").get_by_role("link")
    expect(page.locator(".topbar time")).to_contain_text("JST")  # by an update, which leaves the menu open
    expect(tree).to_have_text(["main", "outlet", "kiosk"])
    tree.last.press("Enter")
    expect(page).to_have_url(f"{project.url}/w/kiosk/runs")
