"""The files in deploy/ cannot be run here, so these keep them in step with the package."""

import re
import shutil
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def test_the_image_gets_what_the_package_needs():
    dockerfile, package = (DEPLOY / "Dockerfile").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {name for names in re.findall(r"^COPY (\w.*) \S+$", dockerfile, re.M) for name in names.split()}
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert package["project"]["readme"] in copied and all((ROOT / name).exists() for name in copied)
    assert set(re.search("EXTRAS=(.+)", dockerfile)[1].split(",")) == set(
        package["project"]["optional-dependencies"]
    ) - {"dev"}


def test_the_sample_project_is_valid(project):
    shutil.copytree(DEPLOY / "project", project.folder, dirs_exist_ok=True)
    project("check")
