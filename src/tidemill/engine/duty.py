"""A background duty: a small service of its own, so that it can never hold up the scheduler."""

import logging
import threading

from django.db import connection

log = logging.getLogger(__name__)


class Duty(threading.Thread):
    every: float

    def __init__(self) -> None:
        super().__init__(name=type(self).__name__, daemon=True)
        self.stopping = threading.Event()

    def perform(self) -> None:
        raise NotImplementedError

    def run(self) -> None:
        last_fault = ""
        while not self.stopping.is_set():
            try:
                self.perform()
                last_fault = ""
            except Exception as error:
                if repr(error) != last_fault:
                    log.exception("%s failed, and will try again.", self.name)
                last_fault = repr(error)
                connection.close()
            self.stopping.wait(self.every)
        connection.close()
