"""A job's `sync:`."""

from tidemill.spec.steps import Shorthand


class Sync(Shorthand):
    pass
