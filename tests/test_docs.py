"""The docs' links lead somewhere, their examples work, and the reference is that of the code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tidemill.spec.files import check_project
from tidemill.spec.schema import project_schema

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Their examples are whole projects; those of other pages refer to things that they do not define.
WHOLE = [
    "README.md",
    "docs/jobs.md",
    "docs/search.md",
    "docs/cluster.md",
    "docs/coming-from.md",
    "docs/deliveries.md",
    "docs/warehouses.md",
]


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


def examples(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text())


@pytest.mark.parametrize("page", WHOLE)
def test_whole_examples(page, tmp_path):
    assert examples(page)
    for example in examples(page):
        (tmp_path / "tidemill.yaml").write_text(example)
        check_project(tmp_path)


def test_every_example_of_the_project_file_has_only_real_keys():
    schema = project_schema()
    found = [YAML(typ="safe").load(each) for page in PAGES if page.stem != "tutorial" for each in examples(page)]
    projects = [each for each in found if isinstance(each, dict) and each.keys() & schema["properties"].keys()]
    assert len(projects) > 15
    for project in projects:
        jsonschema.validate(json.loads(json.dumps(project, default=str)), schema)


def test_the_reference_is_up_to_date():
    made = subprocess.check_output([sys.executable, ROOT / "docs/reference.py"], text=True)
    assert made == (ROOT / "docs/reference.md").read_text(), "Run `make docs`."


def test_the_tutorial_works_as_written(project):
    project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"
    parts = re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text())
    for before, language, text in parts:
        if language == "console":
            for command, shown in re.findall(r"\$ (.*)\n((?:[^$].*\n)*)", text):
                options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
                assert (
                    shown in subprocess.run(command, shell=True, cwd=project.folder, env=project.env, **options).stdout
                )
        elif language != "sh":
            verb, name = re.findall(r"(Save|Add) this [\w ]+ `(.*?)`", before)[-1]
            project.write(name, (project.read(name) if verb == "Add" else "") + text)
    assert len(project.json("runs")) == 11
