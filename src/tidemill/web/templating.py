"""The templates' environment, and the words and shapes that they share."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any
from zipfile import ZipFile

from django.conf import settings
from django.urls import reverse
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from tidemill.core.durations import format_elapsed
from tidemill.core.words import counted
from tidemill.store.queries.glances import Glance
from tidemill.store.queries.history import MOST_COUNTED
from tidemill.store.queries.sketches import Sketch
from tidemill.web.guide import guide_of
from tidemill.web.outlook import track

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
    rest = _icons().read(f"{name}.svg").decode().partition("<svg")[2]
    return Markup('<svg aria-hidden="true" class="{}" ').format(f"icon {classes}".strip()) + Markup(
        " ".join(rest.split())
    )


@cache
def _icons() -> ZipFile:
    """Lucide's own helper reads the archive's index anew for each icon, and a first page needs dozens."""
    return ZipFile(files("lucide").joinpath("lucide.zip").open("rb"))


def shape(status: str) -> Markup:
    return icon(SHAPES[status], f"st st--{status}")


def label(word: str) -> str:
    return {"sql": "SQL", "http": "HTTP", "url": "URL"}.get(word) or word[:1].upper() + word[1:].replace("_", " ")


def labelled(words: Iterable[str]) -> list[tuple[str, str]]:
    return [(word, label(word)) for word in words]


def titled(job: Sketch, jobs: dict[str, Glance]) -> str:
    """When it runs, with the titles of the jobs that it runs after in place of their names."""
    titles = (jobs[name].sketch.title if name in jobs else name for name in job.after)
    return job.when.replace(f"fter {', '.join(job.after)}", f"fter {', '.join(titles)}")


def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def capped(count: int) -> str:
    return f"{count:,}+" if count == MOST_COUNTED else f"{count:,}"


def environment(**options: Any) -> Environment:
    options.update(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    made = Environment(**options)
    made.globals |= {"icon": icon, "shape": shape, "url": reverse, "zip": zip, "STAGES": STAGES, "TONES": TONES}
    made.globals["track"] = track
    made.globals["guide_of"] = guide_of
    made.globals["static"] = lambda path: f"{settings.STATIC_URL}{path}"
    made.filters |= {"number": number, "capped": capped, "counted": counted, "elapsed": format_elapsed}
    made.filters |= {"label": label, "titled": titled, "labelled": labelled}
    return made
