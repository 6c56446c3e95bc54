"""Errors whose message is written for the user: it names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class TidemillError(Exception):
    """The work failed. Shown as it is, without a traceback."""


class BadInput(TidemillError, ValueError):
    """What the user asked for cannot be done as written."""


class NotFound(BadInput):
    """The user named something that does not exist."""


class Conflict(BadInput):
    """The request is well formed, but the present state rules it out."""


class Forbidden(TidemillError):
    """The user's role does not allow it."""


class Unreachable(TidemillError):
    """Another system did not answer. A sync suspended only by these resumes by itself."""


class Interrupted(TidemillError):
    """The warehouse or a command was killed in mid-step, so the step is treated as if its own process had died."""


class OutcomeUnknown(TidemillError):
    """Something may have been sent. Only a person may repeat it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
