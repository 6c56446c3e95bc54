"""A state folder from each format version opens whole, and work goes on in it."""

import json
import tarfile

import pytest

from tests.support.freeze import FORMATS


def within(now, then):
    """What is there now, less the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("number", [1])
def test_an_earlier_state_opens_whole(project, number):
    with tarfile.open(FORMATS / f"{number}.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    for question, answer in json.loads(project.read("answers.json")):
        assert within(project.json(*question), answer) == answer, question
    assert "looking" in project("logs", 5).stdout
    project("report", 4, "--out", project.folder)
    assert [file.read_text() for file in project.folder.glob("run-4-*.csv")] == [project.read("reports/weekly.csv")]
    assert {job["name"]: job["state"] for job in project.json("jobs")}["weekly"] == "paused"
    assert "opens every secret" in project.json("doctor", status=1)[0]["detail"]

    project.write("mended", "")
    assert [step["attempts"] for step in project.json("retry", 5)["steps"]] == [1, 2]
    project.write("drop/orders-2.csv", "id,day,product,amount\n3,2027-01-05,Black tea,7.25\n")
    assert project.json("run", "load")["rows"] == 1
    assert project.json("sql", "select sum(revenue)::text as total from sales.daily") == [{"total": "39.75"}]
    assert len(project.json("search", "find", "tea")) == 2
