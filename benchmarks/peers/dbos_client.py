"""Asks DBOS for runs from another process."""

import os
from pathlib import Path

from answering import answer
from dbos import DBOSClient
from marks import timed

client = DBOSClient(system_database_url=os.environ["DATABASE"])


def run(shape, steps):
    def trigger():
        handle = client.enqueue({"workflow_name": shape, "queue_name": "runs"}, steps)
        return lambda: handle.get_status().status == "SUCCESS"

    return timed(Path("marks"), steps, trigger)


answer(run)
