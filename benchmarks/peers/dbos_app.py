"""DBOS, looking at its queue every 10 ms rather than every second. Its steps run in this process."""

import asyncio
import os

from answering import answer
from dbos import DBOS
from marks import mark

# With no Conductor key and no OTLP endpoint, it talks only to its database.
DBOS(
    config={
        "name": "bench",
        "system_database_url": os.environ["DATABASE"],
        "application_version": "1",
        "enable_otlp": False,
        "log_level": "WARNING",
        "scheduler_polling_interval_sec": 5.0,
    }
)
step = DBOS.step()(mark)


@DBOS.step()
async def async_step():
    mark()


@DBOS.workflow(name="chain")
def chain(steps):
    for _ in range(steps):
        step()


@DBOS.workflow(name="fan")
async def fan(steps):
    await asyncio.gather(*[async_step() for _ in range(steps)])


@DBOS.workflow(name="tick")
def tick(when, context):
    step()


def launch():
    DBOS.launch()
    DBOS.register_queue("runs", polling_interval_sec=0.01)


def schedule(cron):
    DBOS.create_schedule(schedule_name="tick", workflow_fn=tick, schedule=cron, queue_name="runs")


answer(launch, schedule)
