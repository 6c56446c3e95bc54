import base64
import threading
import time
from contextlib import contextmanager

import pytest

from tests.support.programs import free_port
from tests.support.service import web_service
from tests.support.sources import Heard, read_source
from tidemill.core.errors import TidemillError, Unreachable

ONE = [{"id": 1}]
KEY = "s3cret/key+1"
BASIC = base64.b64encode(f"ann:{KEY}".encode()).decode()
WAYS = {
    f"auth: {{bearer: {KEY}}}": lambda asked: asked.headers["Authorization"] == f"Bearer {KEY}",
    f"auth: {{basic: {{user: ann, password: {KEY}}}}}": lambda a: a.headers["Authorization"] == f"Basic {BASIC}",
    f"auth: {{api_key: {{header: X-Key, value: {KEY}}}}}": lambda asked: asked.headers["X-Key"] == KEY,
    f"auth: {{api_key: {{param: k, value: {KEY}}}}}": lambda asked: asked.params.get("k") == KEY,
    f"headers: {{X-Own: {KEY}}}": lambda asked: asked.headers["X-Own"] == KEY,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("by", ["redirect", "link"])
def test_credentials_go_to_the_connection_and_nowhere_else(ids, service, way, by):
    with web_service() as other:
        other.answer = lambda asked: [{"id": 3}]

        def answer(asked):
            if asked.path == "/v2/t":
                return 200, {"Link": '</more>; rel="next"', "Set-Cookie": "session=abc"}, ONE
            away = f"{other.url}/rest?k=s3cret%2Fkey%2B1" if "param" in way else other.url
            return (302, {"Location": away}, b"") if by == "redirect" else (200, {"Link": f"<{away}>; rel=next"}, ONE)

        assert ids(answer, way)[-1] == 3
    assert [WAYS[way](asked) for asked in service.asked + other.asked] == [True, True, False]
    assert "Cookie" not in other.asked[0].headers


@pytest.mark.parametrize("way", WAYS)
def test_an_error_that_echoes_the_key_does_not_show_it(ids, way):
    with pytest.raises(TidemillError, match=r"'api' answered 400 Bad Request at http://.*/v2/t: .*•••") as error:
        ids(lambda asked: (400, {}, f"Bad: {KEY} s3cret%2Fkey%2B1 {asked.headers['Authorization']}".encode()), way)
    assert "s3cret" not in str(error.value)
    assert BASIC not in str(error.value)


def test_oauth2_gets_a_new_token_when_the_old_one_is_refused(ids, service):
    tokens = iter(["first-token", "second-token"])

    def answer(asked):
        if asked.path == "/token":
            return {"access_token": next(tokens), "expires_in": 3600}
        return ONE if asked.headers["Authorization"] == "Bearer second-token" else (401, {}, {})

    auth = f"auth: {{oauth2: {{token_url: '{service.url}/token', client_id: ann, client_secret: {KEY}, scope: read}}}}"
    assert ids(answer, auth) == [1]
    assert service.asked[0].body == b"grant_type=client_credentials&scope=read"
    assert service.asked[0].headers["Authorization"] == f"Basic {BASIC}"


def test_it_waits_as_long_as_asked_and_asks_for_the_same_page(ids, service):
    answers = iter([{"data": ONE, "next": "?p=2"}, (429, {"Retry-After": 1}, {}), None, {"data": [{"id": 2}]}])
    times = []
    assert ids(lambda asked: times.append(time.monotonic()) or next(answers), paginate={"next_url": "next"}) == [1, 2]
    assert [asked.params for asked in service.asked] == [{}] + [{"p": "2"}] * 3
    assert times[2] - times[1] >= 1
    assert ids.fetch.report.lines[0] == "'api' answered 429. Trying again in 1s."


def test_a_wait_can_be_cancelled(ids):
    class Cancelled(Heard):
        @contextmanager
        def on_stop(self, stopper):
            threading.Timer(0.05, stopper).start()
            yield

    with pytest.raises(TidemillError, match="Stopped while waiting"):
        ids(lambda asked: (429, {"Retry-After": 3000}, {}), request={"report": Cancelled()})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda asked: (503, {}, b"down"), "answered 503"),
        (lambda asked: (429, {"Retry-After": 86400}, b""), "wait of 24.0 hours"),
        (lambda asked: (200, {"Content-Length": 99, "Connection": "close"}, b"[]"), "did not answer"),
    ],
)
def test_a_service_that_stays_down_is_unreachable(ids, answer, message):
    with pytest.raises(Unreachable, match=message):
        ids(answer)


def test_so_is_one_that_stays_silent(ids):
    over = threading.Event()
    with pytest.raises(Unreachable, match="timed out"):
        ids(lambda asked: over.wait(60) and None, "timeout: 0.05s")
    over.set()


def test_a_closed_port_is_unreachable(mill, service):
    mill.define(f"connections: {{api: {{kind: rest, url: 'http://127.0.0.1:{free_port()}'}}}}")
    with pytest.raises(Unreachable, match=r"'api' did not answer.*Check its 'url'"):
        read_source(mill, "api", {})


def test_testing_the_connection(ids, mill, service):
    ids(lambda asked: ONE)
    source = mill.workspace.connect("api", "source")
    assert source.test() == "The API answers."
    service.answer = lambda asked: (401, {}, b"")
    with pytest.raises(TidemillError, match="Check the connection's credentials"):
        source.test()
