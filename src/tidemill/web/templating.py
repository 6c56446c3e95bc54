"""The templates' environment, and the words and shapes that they share."""

from functools import cache
from typing import Any

from django.conf import settings
from django.urls import reverse
from jinja2 import Environment, StrictUndefined
from lucide.jinja import lucide
from markupsafe import Markup

from tidemill.core.durations import format_elapsed

STAGES = {"sync": "arrow-down-to-line", "transform": "shuffle", "index": "text-search", "deliver": "send"}
# No status is told by colour alone.
SHAPES = {
    "pending": "clock",
    "preparing": "circle-dashed",
    "running": "loader-circle",
    "succeeded": "circle-check",
    "failed": "square-x",
    "cancelled": "ban",
    "skipped": "chevrons-right",
    "blocked": "circle-minus",
    "active": "circle-dot",
    "paused": "pause",
    "suspended": "octagon-pause",
    "held": "lock",
}
TONES = {"succeeded": "ok", "active": "ok", "failed": "bad", "suspended": "bad", "paused": "warn", "held": "warn"}


@cache
def icon(name: str, classes: str = "") -> Markup:
    return Markup(lucide(name, size=None, aria_hidden="true", **{"class": f"icon {classes}".strip()}))


def shape(status: str) -> Markup:
    return icon(SHAPES[status], f"st st--{status}")


def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def environment(**options: Any) -> Environment:
    made = Environment(**options | {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True})
    made.globals |= {"icon": icon, "shape": shape, "url": reverse, "STAGES": STAGES, "TONES": TONES}
    made.globals["static"] = lambda path: f"{settings.STATIC_URL}{path}"
    made.filters |= {"number": number, "counted": counted, "elapsed": format_elapsed}
    return made
