"""What a form makes of what was sent. Django is set up once a process, hence another."""

import json
import subprocess
import sys

READ = """
import json, sys
from pathlib import Path
from django.http import QueryDict
from tidemill.home import Home
from tidemill.store.database import open_state
open_state(Home(Path(sys.argv[1])))
from tidemill.spec.connections.apis import Rest
from tidemill.spec.endpoints import RestTable
from tidemill.web.forms import Form
def read(model, stored, sent):
    form = Form({"rest": Rest, "table": RestTable}[model], stored, QueryDict(sent))
    value = form.value
    return "refused" if form.wrong else value
print(json.dumps([read(*case) for case in json.load(sys.stdin)]))
"""
API = {"kind": "rest", "url": "https://a.example", "auth": {"bearer": "${SECRET}"}, "headers": {"A": "${A}"}}
NO_AUTH = {key: value for key, value in API.items() if key != "auth"}
TABLE = {"key": "id", "types": {"zip": "text"}, "params": {"n": "5"}}
# The kind of form, what is stored, what is sent, and what that comes to.
CASES = [
    ("rest", API, "f.rate=2.5", API | {"rate": 2.5}),
    ("rest", API, "f.auth=true&f.auth.bearer=", API),
    ("rest", API, "f.auth=true&f.auth.bearer=new", API | {"auth": {"bearer": "new"}}),
    ("rest", API, "f.auth=false&f.auth.bearer=", NO_AUTH),
    (
        "rest",
        API,
        "f.headers=0&f.headers=x&f.headers.x.key=B&f.headers.x.is=b",
        API | {"headers": {"A": "${A}", "B": "b"}},
    ),
    ("rest", API, "f.headers=0&f.headers=x&f.headers.x.key=A&f.headers.x.is=b", "refused"),
    ("table", TABLE, "f.key=id&f.mode=replace&f.allow_empty=false&f.params=0&f.params.0.is=5", TABLE),
    ("table", TABLE, 'f.key=a,+"b, c",', TABLE | {"key": ["a", "b, c"]}),
    ("table", TABLE, "f.key=&f.types=&f.params=0&f.params.0.is=[1]", {"params": {"n": [1]}}),
    ("table", TABLE, "f.params=0&f.params.0.is={oops", "refused"),
]


def test_only_what_was_changed_changes(tmp_path):
    cases = json.dumps([case[:3] for case in CASES])
    printed = subprocess.check_output([sys.executable, "-c", READ, tmp_path], input=cases, text=True)
    assert json.loads(printed) == [case[3] for case in CASES]
