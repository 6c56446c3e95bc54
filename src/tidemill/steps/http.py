"""An `http` step. Between polls it holds no worker: all that it needs to carry on is in its output."""

import json
import re
from collections.abc import Callable
from contextlib import closing
from typing import Any
from urllib.parse import quote

import httpx

from tidemill.connectors.clone import OWN, is_foreign
from tidemill.connectors.rest.client import Client, Reply
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.spec.connections.apis import Rest
from tidemill.spec.http import Http, HttpStep, Poll, Request
from tidemill.steps.context import Context
from tidemill.steps.order import Result

PLACEHOLDER = re.compile(r"\{(slot|interval_start|interval_end|job|run|reply(?:\.[\w-]+)+)\}")
ACCEPTED = 202


def run(step: HttpStep, context: Context) -> Result:
    name, definition = _target(step.http, context)
    if is_foreign(name, definition, context.workspace.home):
        return Result(skipped=f"Not sent, since TIDEMILL_DEV is set. If '{name}' is the clone's own, name it in {OWN}")
    with closing(_Exchange(step.http, name, definition, context)) as exchange:
        if (state := context.order.resume) is None:
            return exchange.hand_over()
        if context.order.abandon:
            exchange.cancel(state)
            return Result()
        assert step.http.poll
        return exchange.ask(step.http.poll, state)


def _target(http: Http, context: Context) -> tuple[str, Rest]:
    if not http.connection:
        url = httpx.URL(http.url)
        return url.host, Rest(url=f"{url.scheme}://{url.netloc.decode()}")
    definition = context.workspace.connection(http.connection)
    assert isinstance(definition, Rest)
    return http.connection, definition


class _Exchange:
    def __init__(self, http: Http, name: str, definition: Rest, context: Context) -> None:
        self._http, self._context = http, context
        definition = definition.model_copy(update={"headers": definition.headers | http.headers})
        # One try only: sent twice, the work might be done twice. The step's `retries` decide that.
        trust = context.workspace.trust(http.connection)
        self._client = Client(name, definition, trust, patient=False)

    def close(self) -> None:
        self._client.close()

    def hand_over(self) -> Result:
        http = self._http
        reply = self._send(http.method, *self._prepare(http, None))
        if http.poll is None:
            return Result(detail=f"Answered {reply.response.status_code}")
        answer, location = _json(reply), reply.response.headers.get("location")
        if not (http.poll.url or location):
            raise TidemillError("The reply has no Location header to poll. Give 'poll' a 'url'.")
        # Only the parts of the reply that later requests name are kept: the rest may be large, or private.
        later = json.dumps([http.poll.url, http.cancel and http.cancel.model_dump(mode="json")])
        named = {name: self._value(name, answer) for name in PLACEHOLDER.findall(later) if name.startswith("reply")}
        state = {"named": named, "location": location and str(reply.response.url.join(location))}
        return Result(wait=http.poll.every.total_seconds(), output=state, detail="Handed over")

    def ask(self, poll: Poll, state: dict[str, Any]) -> Result:
        url = self._address(poll.url, state["named"]) if poll.url else httpx.URL(state["location"])
        try:
            reply = self._send("GET", url, None)
        except Unreachable as error:  # the work goes on without us; the time limit ends the asking
            self._context.log(str(error), "WARN")
            return Result(wait=poll.every.total_seconds(), output=state, detail="No answer; still asking")
        if poll.field is None:
            detail, done = f"Answered {reply.response.status_code}", reply.response.status_code != ACCEPTED
        else:
            standing = self._value(f"reply.{poll.field}", _json(reply))
            detail, done = f"{poll.field} is {standing}", _among(standing, poll.done)
            if _among(standing, poll.failed):
                raise TidemillError(f"The other system reports that {detail}: {self._client.excerpt(reply.body)}")
        return Result(wait=None if done else poll.every.total_seconds(), output=state, detail=detail)

    def cancel(self, state: dict[str, Any]) -> None:
        if cancel := self._http.cancel:
            self._send(cancel.method, *self._prepare(cancel, state["named"]))

    def _send(self, method: str, url: httpx.URL, body: bytes | None) -> Reply:
        reply = self._client.request(method, url, body)
        self._context.log(f"{method} {url.path}: {reply.response.status_code} {self._client.excerpt(reply.body)}")
        return reply

    def _prepare(self, request: Request, named: dict[str, Any] | None) -> tuple[httpx.URL, bytes | None]:
        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: fill(item) for key, item in value.items()}
            if isinstance(value, list):
                return [fill(item) for item in value]
            return self._fill(value, named, str) if isinstance(value, str) else value

        body = None if request.body is None else json.dumps(fill(request.body)).encode()
        return self._address(request.url, named), body

    def _address(self, template: str, named: dict[str, Any] | None) -> httpx.URL:
        # An address that the reply gives whole is used whole; within an address, a value is one segment.
        whole = PLACEHOLDER.fullmatch(template)
        text = self._fill(template, named, str if whole else lambda value: quote(str(value), safe=""))
        return httpx.URL(text) if text.startswith(("http://", "https://")) else self._client.address(text)

    def _fill(self, text: str, named: dict[str, Any] | None, spell: Callable[[Any], str]) -> str:
        order = self._context.order
        values = {name: value.isoformat() for name, value in self._context.parameters.items()}
        values |= {"job": order.job, "run": str(order.run), **(named or {})}
        return PLACEHOLDER.sub(lambda found: spell(values[found[1]]) if found[1] in values else found[0], text)

    @staticmethod
    def _value(name: str, answer: Any) -> Any:
        for key in name.split(".")[1:]:
            try:
                answer = answer[int(key) if isinstance(answer, list) else key]
            except LookupError, TypeError, ValueError:
                raise TidemillError(
                    f"The reply has no '{name.partition('.')[2]}'. The log shows what it has."
                ) from None
        return answer


def _json(reply: Reply) -> Any:
    try:
        return json.loads(reply.body)
    except ValueError:
        return None


def _among(value: object, choices: list[Any]) -> bool:
    return str(value).lower() in {str(choice).lower() for choice in choices}
