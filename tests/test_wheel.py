"""The built wheel, unpacked outside the checkout, must hold all that the demo needs."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx

from tests.support.programs import until

ROOT = Path(__file__).parents[1]


def test_the_demo_runs_from_the_wheel_with_its_pages_styled(project, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    where = subprocess.check_output([sys.executable, "-P", "-c", "import tidemill; print(tidemill)"], env=project.env)
    assert str(tmp_path / "site") in where.decode()

    project.up(command="demo")
    with httpx.Client(base_url=project.url, follow_redirects=True, trust_env=False) as browser:
        page = browser.get(until(lambda: re.search(r"/link/\S+", project.log))[0]).text
        assert "Daily revenue" in page
        assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
        kinds = {browser.get(asset).raise_for_status().headers["Content-Type"].partition(";")[0] for asset in assets}
        assert {"text/css", "text/javascript"} <= kinds
    until(lambda: list(project.folder.glob("reports/revenue-*.xlsx")))
