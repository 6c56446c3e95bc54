"""A job's `index:`."""

from tidemill.spec.steps import Shorthand


class Index(Shorthand):
    pass
