"""A job's `deliver:`."""

from typing import Literal

from tidemill.spec.steps import Shorthand


class Deliver(Shorthand):
    stale: Literal["wait", "send", "skip"] = "wait"
