"""Starts the scheduler, its duties and the web app, and stops them in order."""

import errno
import logging
import os
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Self

from django.db import DatabaseError
lazy from django.core.handlers.wsgi import WSGIHandler
lazy from django.urls import get_resolver
lazy from waitress.server import create_server

from tidemill import cluster
from tidemill.core.errors import BadInput, TidemillError
from tidemill.home import Home
from tidemill.presence import announce, claim
from tidemill.server.logs import greet, start_logging
from tidemill.server.settings import waitress_settings, web_settings
from tidemill.store.database import open_state
from tidemill.warehouse import launch
lazy from tidemill.actions import people
lazy from tidemill.actions.actor import COMMAND_LINE
lazy from tidemill.actions.apply import project_workspace
lazy from tidemill.engine.cluster.setup import check_setup
lazy from tidemill.engine.file_triggers import FileTriggers
lazy from tidemill.engine.heartbeat import Heartbeat
lazy from tidemill.engine.housekeeping import Housekeeping
lazy from tidemill.engine.lookout import Lookout
lazy from tidemill.engine.outbox import Outbox
lazy from tidemill.engine.scheduler import Scheduler
lazy from tidemill.pgwire.endpoint import Endpoint
lazy from tidemill.pgwire.tls import tls_context
lazy from tidemill.server.watcher import Watcher
lazy from tidemill.store.hosts import live_hosts
lazy from tidemill.store.models import Workspace

log = logging.getLogger(__name__)

WEB_THREADS = 8
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class PortTaken(BadInput):
    pass


class Server(ExitStack):
    """Entering it claims the project and the port, opens the state and applies the files."""

    def __init__(self, home: Home, host: str, port: int, *, watch: bool, sql_port: int | None = None) -> None:
        super().__init__()
        self._home, self._host, self._port, self._watch = home, host, port, watch
        self._sql_port = sql_port
        self.url = ""

    def __enter__(self) -> Self:
        start_logging()
        self._home.create()
        with ExitStack() as claimed:
            # On PostgreSQL any number may run, and their heartbeats say where.
            presence = None if cluster.database_url() else claimed.enter_context(claim(self._home))
            self._listener = claimed.enter_context(_listen(self._host, self._port))
            address, port = self._listener.getsockname()[:2]
            shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(address, f"[{address}]" if ":" in address else address)
            self.url = os.environ.get("TIDEMILL_URL", "").rstrip("/") or f"http://{shown}:{port}"
            if presence:
                announce(presence, self.url, self._watch)
            open_state(self._home, **web_settings(self._home, address))

            self._watcher = Watcher(self._home)
            if self._watch or project_workspace() is None:
                self._watcher.apply()
            check_setup(self._home)
            self._endpoint = None if self._sql_port is None else self._open_endpoint(claimed, self._sql_port)
            self.push(claimed.pop_all())
        return self

    def serve(self, welcome: str | None = None) -> None:
        """Until Ctrl-C or SIGTERM."""
        # The scheduler shares the interpreter with the pages, and should not wait long for its turn.
        sys.setswitchinterval(0.001)
        scheduler = Scheduler(self._home, url=self.url, watching=self._watch)
        stopping = threading.Event()
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
                signal.signal(number, lambda *_: stopping.set())
        self.callback(self._stop_warehouses)
        self.callback(scheduler.stop)
        if not scheduler.lead_if_free():
            log.info("Another process is running this project's jobs. This scheduler takes over when that one ends.")
            scheduler.start()
        duties = [FileTriggers(), Outbox(), Lookout(), Heartbeat()]
        for duty in duties:
            duty.on_duty = lambda: scheduler.leading
        for duty in (*duties, Housekeeping(self._home), *([self._watcher] if self._watch else [])):
            self.callback(duty.stopping.set)
            duty.start()
        self._serve_pages()
        if self._endpoint:
            self.callback(self._endpoint.stop)
            self._endpoint.start()
        greet(welcome or self._welcome())
        while scheduler.is_alive() and not stopping.wait(5):
            pass
        if scheduler.fault:
            raise TidemillError(f"The scheduler has stopped: {scheduler.fault}")
        log.info("Stopping.")

    def _open_endpoint(self, resources: ExitStack, port: int) -> Endpoint:
        listener = resources.enter_context(_listen(self._host, port, "--sql-port"))
        self._sql_port = listener.getsockname()[1]
        return Endpoint(listener, tls_context(self._home, self._host))

    def _serve_pages(self) -> None:
        get_resolver().check()  # imports the pages now, rather than in the first visitor's time
        web = create_server(
            WSGIHandler(),
            sockets=[self._listener],
            threads=WEB_THREADS,
            ident="Tidemill",
            asyncore_use_poll=True,
            **waitress_settings(),
        )
        threading.Thread(target=web.run, name="web", daemon=True).start()

    def _welcome(self) -> str:
        lines = [f"Tidemill is running at {self.url}. Ctrl-C stops it."]
        if self._endpoint:
            lines.append(
                f"PostgreSQL clients connect on port {self._sql_port}. "
                "The user is an email address, the password an API token, and the database a workspace."
            )
        if people.needs_owner():
            link = f"{self.url}/link/{people.create_link(COMMAND_LINE, None)}"
            lines.append(f"Make the owner's account with this link, which works once: {link}")
        return "\n".join(lines)

    def _stop_warehouses(self) -> None:
        with suppress(DatabaseError):  # they also leave by themselves
            for workspace in [] if live_hosts() else Workspace.objects.values_list("id", flat=True):
                with suppress(OSError):
                    launch.stop(self._home, workspace)


def _listen(host: str, port: int, option: str = "--port") -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise PortTaken(f"Port {port} is in use. Choose another with {option}.") from None
        raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and {option}.") from None
