"""A job's `deliver:`."""

from tidemill.spec.steps import Shorthand


class Deliver(Shorthand):
    pass
