"""One request for a workspace's page: who is looking, at what, and the addresses that lead on from there."""

import re
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache, wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from tidemill.actions.actor import Actor
from tidemill.core.errors import BadInput
from tidemill.store.models import Role, User, Workspace
from tidemill.store.queries.glances import one_glance
from tidemill.store.requests import await_scheduler
from tidemill.web.clock import Clock, zones
from tidemill.web.frame import frame_of
from tidemill.web.outlook import Outlook

View = Callable[..., HttpResponseBase]
PLAIN = re.compile(r"[\w.-]+", re.ASCII)


@dataclass
class Visit:
    request: HttpRequest
    actor: Actor
    workspace: Workspace

    @cached_property
    def can_change(self) -> bool:
        return self.actor.may(Role.ADMIN, self.workspace)

    @cached_property
    def family(self) -> list[Workspace]:
        """The workspaces whose runs are listed here."""
        return self.workspace.monitored()

    @cached_property
    def clock(self) -> Clock:
        own = (self.actor.user and self.actor.user.timezone) or self.request.COOKIES.get("tidemill_zone")
        return Clock(own if own and own in zones() else self.workspace.limits.timezone)

    def text(self, name: str) -> str:
        return self.request.GET.get(name, "").strip()

    def choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        return self.text(name) if self.text(name) in choices else default

    def number(self, name: str) -> int | None:
        return whole_number(self.text(name))

    def day(self, name: str) -> date | None:
        if not (text := self.text(name)):
            return None
        with suppress(ValueError):
            if 1970 <= (day := date.fromisoformat(text)).year <= 2999:
                return day
        raise BadInput(f"'{text}' is not a date from 1970 to 2999. Write it as 2027-03-22.")

    def url(self, page: str, /, *arguments: object, within: str = "", **query: object) -> str:
        """Of a page in this workspace, or `within` another."""
        return _with_query(_path(page, within or self.workspace.name, *arguments), query)

    def here(self, **changes: object) -> str:
        """This page, with some of its query changed. None drops a name."""
        return _with_query(self.request.path, self.request.GET.dict() | changes)

    @cached_property
    def outlook(self) -> Outlook:
        return Outlook(self.workspace)

    def render(self, template: str, **context: Any) -> HttpResponse:
        shared = {"visit": self, "clock": self.clock, "frame": frame_of(self.actor, self.workspace, self.family)}
        return render(self.request, template, shared | context)

    def back(self) -> HttpResponse:
        """To the page that an action came from, once that can show its effect."""
        await_scheduler()
        return redirect(local_address(self.request.POST.get("next")) or self.url("pipeline"))


def page(view: View, methods: tuple[str, ...] = ("GET", "HEAD")) -> View:
    """The view takes a `Visit`, made only for a signed-in member, in place of the request and the workspace."""

    @require_http_methods(list(methods))
    @login_required
    @wraps(view)
    def enter(request: HttpRequest, workspace: str, **arguments: Any) -> HttpResponseBase:
        actor = actor_of(request)
        with nullcontext() if request.method == "POST" else one_glance():
            return view(Visit(request, actor, actor.workspace(workspace)), **arguments)

    return enter


def action(view: View) -> View:
    return page(view, ("POST",))


def form_page(view: View) -> View:
    """A page whose form posts back to it, which only owners and admins may do."""

    @wraps(view)
    def guarded(visit: Visit, **arguments: Any) -> HttpResponseBase:
        if visit.request.method == "POST":
            visit.actor.require(Role.ADMIN, visit.workspace, "change what is defined")
        return view(visit, **arguments)

    return page(guarded, ("GET", "HEAD", "POST"))


def actor_of(request: HttpRequest) -> Actor:
    assert isinstance(request.user, User)
    return Actor("web", request.user)


def whole_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 18 else None


def local_address(address: str | None) -> str | None:
    return address if address and address[0] == "/" and url_has_allowed_host_and_scheme(address, None) else None


@lru_cache(maxsize=4096)
def _path(page: str, *arguments: object) -> str:
    return reverse(page, args=arguments)


def _with_query(path: str, query: dict[str, Any]) -> str:
    kept = [_pair(name, str(value)) for name, value in query.items() if value not in (None, "")]
    return f"{path}?{'&'.join(kept)}" if kept else path


def _pair(name: str, value: str) -> str:
    """Most of a page's hundreds need no quoting."""
    return f"{name}={value}" if PLAIN.fullmatch(name + value) else urlencode({name: value})
