from playwright.sync_api import expect

from tests.support.cluster import WAREHOUSE, Cluster, services


def test_settings_shows_each_host_and_its_health_to_admins(windows, tmp_path):
    with services("-F") as running, Cluster(tmp_path, *running) as cluster:
        cluster.write("tidemill.yaml", f"connections: {{{WAREHOUSE}}}")
        server = cluster.host("server").up()
        page = windows.sign_in(server, "/w/main/settings/workers")
        expect(page.get_by_text("No worker is running")).to_be_visible()
        cluster.host("good").work()
        (odd := cluster.host("odd")).write("tasks.py", "")
        odd.work("--queue", "gpu,big", slots=2)
        expect(page.locator("#workers tbody tr")).to_contain_text(["Healthy", "Other code"])
        expect(page.locator("#workers tbody tr").last).to_contain_text("gpu, big")
        expect(page.locator("#schedulers")).to_contain_text("Leading")
        member = windows.sign_in(server, "/w/main/settings/workers", role="member")
        expect(member.locator("#workers")).to_contain_text("Only owners and admins")
        windows.close()
