import json

import pytest

from tidemill.core.errors import TidemillError


def run(mill, script):
    mill.define(json.dumps({"jobs": {"job": {"steps": {"it": {"shell": script}}}}}))
    return "\n".join(line.removeprefix("OUT ") for line in mill.run("job").lines)


@pytest.mark.parametrize("script", ["(echo half; exit 3) | gzip > dump.gz", "(exit 3) | cat\necho never"])
def test_a_pipeline_fails_with_any_of_its_commands(mill, script):
    with pytest.raises(TidemillError, match=r"exited with status 3\.$"):
        run(mill, script)


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("yes | head -n 2", "y\ny"),
        ("yes | grep -i -q y && echo found", "found"),
        ("false | cat || echo handled", "handled"),
        ("set +o pipefail; false | cat; echo $?", "0"),
        (r"echo 'a\nb' | wc -l", "2"),
    ],
)
def test_pipelines_that_are_meant_to_succeed_do(mill, script, output):
    assert run(mill, script) == output
