"""A job's `cache:`."""

from tidemill.spec.steps import Shorthand


class CacheJob(Shorthand):
    pass
