import json
import signal

import pytest

from tests.support.inboxes import web_server
from tests.support.programs import until
from tidemill.core.errors import BadInput, TidemillError


def define(target, url, **step):
    connections = {"api": {"kind": "rest", "url": f"{url}/v1", "auth": {"bearer": "sesame-123"}}}
    jobs = {"job": {"steps": {"it": step}}, "other": {"steps": {"it": {"shell": "true"}}}}
    target.define(json.dumps({"connections": connections, "jobs": jobs}))


def methods(server):
    return [request.method for request in server.requests]


class Builder:
    """Another system, whose builds stand as the test says."""

    state = "running"
    http = {  # noqa: RUF012
        "connection": "api",
        "url": "/builds",
        "body": {"job": "{job}"},
        "poll": {"url": "/builds/{reply.id}", "every": "0.1s", "field": "data.state", "done": "ok", "failed": "error"},
        "cancel": {"method": "delete", "url": "/builds/{reply.id}"},
    }

    def __call__(self, request):
        return (
            (503, b"")
            if self.state is None
            else (200, json.dumps({"id": "a/b", "data": {"state": self.state}}).encode())
        )


def test_a_request_is_sent_once_even_if_it_fails(mill):
    with web_server(lambda request: (503, b"busy")) as server, pytest.raises(TidemillError, match="503"):
        define(mill, server.url, http={"url": f"{server.url}/hook?run={{run}}"})
        mill.run("job")
    assert [(request.method, request.path, request.headers["Authorization"]) for request in server.requests] == [
        ("POST", "/hook?run=2", None)
    ]


@pytest.mark.parametrize(
    "http",
    [
        {"url": "https://example.com/${TOKEN}"},
        {"url": "https://ann:sesame@example.com/build"},
        {"url": "https://example.com", "poll": {"url": "https://ann:sesame@example.com/status"}},
        {"url": "https://example.com", "headers": {"authorization": "Bearer sesame"}},
    ],
)
def test_credentials_belong_in_a_connection(mill, http):
    with pytest.raises(BadInput, match="connection of kind rest"):
        define(mill, "https://example.com", http=http)


def test_it_follows_a_location_until_the_answer_is_no_longer_202(mill):
    answers = iter([(202, b"", {"Location": "/status/1"}), (202, b""), (200, b"")])
    with web_server(lambda request: next(answers)) as server:
        define(mill, server.url, http={"url": server.url, "poll": {"every": "7s"}})
        results = [mill.run("job").results["it"]]
        for _ in range(2):
            results.append(mill.run("job", resume=results[-1].output).results["it"])
    assert [result.wait for result in results] == [7, 7, None]
    assert [request.path for request in server.requests] == ["/", "/status/1", "/status/1"]


def test_polling_holds_no_worker_and_outlasts_a_kill_and_an_outage(project):
    project.env["TIDEMILL_WORKERS"] = "1"
    with web_server(builder := Builder()) as server:
        define(project, server.url, http=builder.http)
        run = project.up().trigger("job")
        until(lambda: len(server.requests) > 2)
        assert project.run("other")["status"] == "succeeded"
        project.down(signal.SIGKILL)
        builder.state, asked = None, len(server.requests)
        project.up()
        until(lambda: len(server.requests) > asked + 1)
        builder.state = "OK"
        done = project.ended(run)
        assert (done["status"], done["steps"][0]["attempts"]) == ("succeeded", 1)
        builder.state = "error"
        assert "reports that data.state is error" in project.run("job")["error"]
    first, second, *_ = server.requests
    assert (first.body, first.headers["Authorization"], second.path) == (
        b'{"job": "job"}',
        "Bearer sesame-123",
        "/v1/builds/a%2Fb",
    )
    assert methods(server).count("POST") == 2


def test_the_other_system_is_told_of_a_cancel_or_a_time_limit(project):
    with web_server(builder := Builder()) as server:
        define(project, server.url, http=builder.http)
        run = project.up("--no-watch").trigger("job")
        until(lambda: len(server.requests) > 1)
        project("cancel", run)
        assert project.ended(run)["status"] == "cancelled"
        until(lambda: methods(server).count("DELETE") == 1)
        # By now a worker is warm, so the time is not spent before the work is handed over.
        define(project, server.url, http=builder.http, timeout="4s")
        project("apply")
        assert project.run("job")["status"] == "failed"
        until(lambda: methods(server).count("DELETE") == 2)
    assert [method for method in methods(server) if method != "GET"] == ["POST", "DELETE"] * 2
