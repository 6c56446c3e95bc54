"""One flow of one task, and the runner that waits for its runs."""

from marks import mark
from prefect import flow, task


@flow
def one():
    task(mark)()


if __name__ == "__main__":
    one.serve("bench")
