"""One job of one step."""

import dagster
from marks import mark


@dagster.op
def step():
    mark()


@dagster.job
def one():
    step()
