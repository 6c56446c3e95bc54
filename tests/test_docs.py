"""The docs' links lead somewhere, and their examples are projects that Tidemill accepts."""

import re
from pathlib import Path

import pytest

from tidemill.spec.files import check_project

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Their examples are whole; those of other pages show one key at a time.
WHOLE = ["README.md", "docs/jobs.md", "docs/search.md", "docs/cluster.md", "docs/deliveries.md", "docs/warehouses.md"]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        assert not anchor or anchor in anchors(other), f"{target}#{anchor}"


@pytest.mark.parametrize("page", WHOLE)
def test_examples(page, tmp_path):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text())
    assert examples
    for example in examples:
        (tmp_path / "tidemill.yaml").write_text(example)
        check_project(tmp_path)
