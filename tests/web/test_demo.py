"""The demo, from its printed link to a mended run."""

import re

import openpyxl
from playwright.sync_api import expect


def test_the_demo_from_end_to_end(project, windows, tmp_path):
    project.up(command="demo")
    page = windows.open(re.search(r"http\S+/link/\S+", project.log)[0])
    expect(page).to_have_url(f"{project.url}/w/shop/")
    assert page.evaluate("getComputedStyle(document.querySelector('.app')).display") == "grid"
    stages = {"Sync": "Orders", "Transform": "Sales marts", "Index": "Customer search", "Deliver": "Daily revenue"}
    for stage, job in stages.items():
        expect(page.get_by_role("region", name=stage, exact=True).get_by_role("link", name=job)).to_contain_text(
            "Succeeded"
        )

    page.locator("#job-revenue").click()
    page.locator("#outcome").get_by_role("link").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download report").click()
    download.value.save_as(tmp_path / "report.xlsx")
    assert {"Days", "Products"} <= set(openpyxl.load_workbook(tmp_path / "report.xlsx").sheetnames)

    page.get_by_role("link", name="Pipeline").first.click()
    page.locator("#job-stock").click()
    expect(page.locator("#outcome")).to_contain_text("stock.csv")
    page.locator("#outcome").get_by_role("link").click()
    expect(page.locator("#lines .is-error").first).to_contain_text("stock.csv")

    project.write("drop/stock.csv", "product,on_hand\nKettle,3\n")
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(page.locator(".topbar .badge")).to_have_text("Succeeded")
