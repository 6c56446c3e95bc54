"""Requests to one connection: its credentials, redirects, and waiting as long as the server asks."""

import base64
import io
import itertools
import json
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import IO, Any, NamedTuple

import httpx

from tidemill.connectors import http
from tidemill.connectors.addresses import guard
from tidemill.connectors.source import Quiet, Reporter
from tidemill.connectors.workspace import Trust
from tidemill.core.errors import TidemillError, Unreachable
from tidemill.core.masking import Masker
from tidemill.spec.connections.apis import OAuth2, Rest

MAX_REPLY, MAX_REDIRECTS, MAX_WAIT = 256 << 20, 10, 3600
# Seconds before each new try, where the server does not say. One that does gets more tries.
PAUSES, TRIES_WHEN_ASKED = (0.25, 1, 3), 10
RATE_PAUSES = (1, 4, 15, 45)
PASSING = (408, 429, 500, 502, 503, 504, *range(520, 530))
FIXES = {
    400: "Check the request's parameters and body.",
    401: "Check the connection's credentials.",
    403: "Check what the connection's credentials may read.",
    404: "Check the connection's 'url' and the path asked for.",
    429: "Lower the connection's 'rate', or try again later.",
}


class Refused(TidemillError):
    """The server answered, with an error."""

    status = 0


class Reply(NamedTuple):
    response: httpx.Response
    body: bytes


class Client:
    def __init__(
        self, name: str, definition: Rest, trust: Trust, report: Reporter | None = None, *, patient: bool = True
    ) -> None:
        """One that is not `patient` tries each request once."""
        self._patient, self._trust = patient, trust
        self.name = name
        self._definition = definition
        self._report = report or Quiet()
        url = httpx.URL(definition.url)
        self._base = url.copy_with(userinfo=b"", query=None)
        self._http = http.client(definition.timeout.total_seconds())
        self._direct = http.client(definition.timeout.total_seconds(), direct=True)
        self._direct.cookies = self._http.cookies.jar
        self._secrets = list(definition.secrets())
        # Sent to the connection's own host only.
        self._params, self._headers = url.params, httpx.Headers()
        self._token_expires = self._last_request = 0.0
        for header, value in definition.headers.items():
            self._set_header(header, value)
        if url.username:
            self._set_header("Authorization", self._basic(url.username, url.password))
        if auth := definition.auth:
            if auth.bearer is not None:
                self._set_header("Authorization", f"Bearer {auth.bearer.strip()}")
            elif auth.basic:
                self._set_header("Authorization", self._basic(auth.basic.user, auth.basic.password))
            elif auth.api_key and auth.api_key.header:
                self._set_header(auth.api_key.header, auth.api_key.value)
            elif auth.api_key and auth.api_key.param:
                self._params = self._params.set(auth.api_key.param, auth.api_key.value)

    def close(self) -> None:
        self._http.close()
        self._direct.close()

    def address(self, path: str) -> httpx.URL:
        return httpx.URL(f"{str(self._base).rstrip('/')}/{path.lstrip('/')}") if path else self._base

    def request(self, method: str, url: httpx.URL, body: bytes | None = None, into: IO[bytes] | None = None) -> Reply:
        """With `into`, the reply is written there, whatever its size."""
        oauth2 = self._definition.auth and self._definition.auth.oauth2
        renewed = False
        for _ in range(MAX_REDIRECTS):
            if url.scheme not in ("http", "https"):
                raise TidemillError(f"'{self.name}' points to an address that is not http(s). Check 'paginate'.")
            # Behind a proxy, servers often write their own links with http.
            if (url.scheme, url.netloc) == ("http", self._base.netloc):
                url = url.copy_with(scheme=self._base.scheme)
            own = self._is_own(url)
            if own and oauth2 and time.monotonic() >= self._token_expires:
                self._renew(oauth2)
            reply = self._patiently(self._build(method, url, body, own), into)
            response = reply.response
            if response.has_redirect_location:
                url = url.join(response.headers["location"])
                if response.status_code == 303:
                    method, body = "GET", None
            elif response.status_code == 401 and own and oauth2 and not renewed:
                self._token_expires, renewed = 0, True
            elif response.is_success:
                return reply
            else:
                raise self._refusal(reply, "" if own else "That is another host, which gets no credentials.")
        raise TidemillError(f"'{self.name}' redirects more than {MAX_REDIRECTS} times. Check its 'url'.")

    def excerpt(self, body: bytes) -> str:
        return " ".join(Masker(self._secrets)(body[:20_000].decode(errors="replace")).split())[:300]

    def _is_own(self, url: httpx.URL) -> bool:
        base = self._base
        return url.netloc == base.netloc and url.scheme in (base.scheme, "https")

    def _is_defined(self, url: httpx.URL) -> bool:
        oauth2 = self._definition.auth and self._definition.auth.oauth2
        return self._is_own(url) or bool(oauth2 and url == oauth2.token_url)

    def _build(self, method: str, url: httpx.URL, body: bytes | None, own: bool) -> httpx.Request:
        # A link is changed only where it must be: its server may have signed it.
        for name, value in self._params.multi_items():
            if own and name not in url.params:
                url = url.copy_add_param(name, value)
            elif not own and value in self._secrets and url.params.get(name) == value:
                url = url.copy_remove_param(name)
        headers = httpx.Headers({"Accept": "application/json, */*;q=0.5"})
        if body is not None:
            headers["Content-Type"] = "application/json"
        headers.update(self._headers if own else {})
        request = self._http.build_request(method, url, content=body, headers=headers)
        if not own:
            request.headers.pop("Cookie", None)
        return request

    def _patiently(self, request: httpx.Request, into: IO[bytes] | None = None) -> Reply:
        for tries in itertools.count():
            try:
                reply = self._send(request, into)
            except (httpx.TransportError, httpx.DecodingError) as error:
                cause = self.excerpt(str(error).encode()) or type(error).__name__
                if not self._patient or tries >= len(PAUSES) or "CERTIFICATE" in cause:
                    raise Unreachable(
                        f"'{self.name}' did not answer at {_shown(request.url)}: {cause}. "
                        "Check its 'url' and that the service is up."
                    ) from None
                self._wait(PAUSES[tries], f"'{self.name}' did not answer ({cause})")
                continue
            status, asked = reply.response.status_code, _asked_wait(reply.response)
            if status not in PASSING and (status != 403 or asked is None):
                return reply
            pauses = RATE_PAUSES if status == 429 else PAUSES
            if asked is not None and asked > MAX_WAIT:
                raise self._refusal(reply, f"It asks for a wait of {asked / 3600:.1f} hours. Run the job after that.")
            if not self._patient or tries >= (len(pauses) if asked is None else TRIES_WHEN_ASKED):
                raise self._refusal(reply)
            self._wait(pauses[tries] if asked is None else asked, f"'{self.name}' answered {status}")
        raise AssertionError

    def _send(self, request: httpx.Request, into: IO[bytes] | None) -> Reply:
        if rate := self._definition.rate:
            time.sleep(max(self._last_request + 1 / rate - time.monotonic(), 0))
            self._last_request = time.monotonic()
        guarded = self._trust == "none" or (self._trust == "own" and not self._is_defined(request.url))
        with guard(self.name, guarded):
            response, body = (self._direct if guarded else self._http).send(request, stream=True), io.BytesIO()
        try:
            target = into if into is not None and response.is_success else body
            target.seek(0)
            target.truncate()
            for block in response.iter_bytes():
                target.write(block)
                if body.tell() > MAX_REPLY:
                    raise TidemillError(f"'{self.name}' sent a reply of over {MAX_REPLY >> 20} MB. Ask for pages.")
        finally:
            response.close()
        return Reply(response, body.getvalue())

    def _wait(self, seconds: float, why: str) -> None:
        text = f"{why}. Trying again in {seconds:.3g}s." if seconds < 100 else f"{why}. Waiting {seconds:.0f}s."
        self._report.log(text)
        self._report.progress(text)
        stopped = threading.Event()
        with self._report.on_stop(stopped.set):
            if stopped.wait(seconds):
                raise TidemillError(f"Stopped while waiting for '{self.name}'.")

    def _refusal(self, reply: Reply, fix: str = "") -> TidemillError:
        response = reply.response
        status, said = response.status_code, self.excerpt(reply.body)
        fix = fix or FIXES.get(status) or ("Try again later." if status >= 500 else FIXES[400])
        text = f"'{self.name}' answered {status} {response.reason_phrase} at {_shown(response.url)}"
        text += f": {said.rstrip('.')}. {fix}" if said else f". {fix}"
        if status in PASSING:
            return Unreachable(text)
        error = Refused(text)
        error.status = status
        return error

    def _renew(self, oauth2: OAuth2) -> None:
        form = {"grant_type": "client_credentials", "scope": oauth2.scope, "audience": oauth2.audience}
        headers = {"Accept": "application/json"}
        if oauth2.send_in == "body":
            form |= {"client_id": oauth2.client_id, "client_secret": oauth2.client_secret}
        else:
            headers["Authorization"] = self._basic(oauth2.client_id, oauth2.client_secret)
        data = {name: value for name, value in form.items() if value}
        reply = self._patiently(self._http.build_request("POST", oauth2.token_url, data=data, headers=headers))
        fix = "Check 'token_url', 'client_id', 'client_secret' and 'send_in'."
        if not reply.response.is_success:
            raise self._refusal(reply, fix)
        try:
            grant: dict[str, Any] = json.loads(reply.body)
            token, seconds = str(grant["access_token"]), float(grant.get("expires_in") or "inf")
        except ValueError, KeyError, TypeError:
            raise TidemillError(f"'{self.name}' got no access token from its 'token_url'. {fix}") from None
        self._secrets.append(token)
        self._set_header("Authorization", f"Bearer {token}")
        self._token_expires = time.monotonic() + 0.9 * seconds

    def _basic(self, user: str, password: str) -> str:
        self._secrets.append(encoded := base64.b64encode(f"{user}:{password}".encode()).decode())
        return f"Basic {encoded}"

    def _set_header(self, name: str, value: str) -> None:
        if not (value := value.strip()).isascii() or not value.isprintable():
            raise TidemillError(f"'{self.name}' has a line break or a stray character in its {name}. Copy it again.")
        self._headers[name] = value


def _shown(url: httpx.URL) -> str:
    """Without the query, which may hold a key or a signature."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def _asked_wait(response: httpx.Response) -> float | None:
    headers, now = response.headers, datetime.now(UTC)
    spent = response.status_code == 429 or headers.get("x-ratelimit-remaining") == "0"
    reset = (headers.get("ratelimit-reset") or headers.get("x-ratelimit-reset")) if spent else None
    if not (asked := headers.get("retry-after") or reset):
        return None
    with suppress(ValueError):
        # A number this large is an instant.
        return max(float(asked) - now.timestamp() if float(asked) > 1e9 else float(asked), 0)
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(asked) - now).total_seconds(), 0)
    return None
