"""Accepts clients, gives each a thread, and stops the work of those that cancel or leave."""

import logging
import secrets
import select
import socket
import ssl
import struct
import threading
import time
from contextlib import closing, suppress
from ipaddress import ip_address

from django.db import connection

from tidemill.core.errors import TidemillError
from tidemill.pgwire.greeting import CancelRequest, Credentials, greet
from tidemill.pgwire.messages import Channel, Fatal, report
lazy from tidemill.pgwire.conversation import Conversation

log = logging.getLogger(__name__)

MAX_CLIENTS = 100
# Besides those, so that a request to cancel gets through when all are taken.
MAX_STRANGERS = 100
GREETING_SECONDS = 10.0
TICK = 0.2
# Only Linux tells of a closed connection without its being read.
LEFT = getattr(select, "POLLRDHUP", select.POLLHUP)


class Endpoint(threading.Thread):
    def __init__(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        super().__init__(name="sql", daemon=True)
        self._listener, self._tls = listener, tls
        self._strangers: dict[Channel, None] = {}
        self._clients: dict[bytes, Conversation] = {}
        self._seats = threading.Semaphore(MAX_CLIENTS)
        self._stopping = False

    def run(self) -> None:
        arrivals = select.poll()
        arrivals.register(self._listener, select.POLLIN)
        while not self._stopping:
            try:
                if arrivals.poll(1000 * TICK if self._clients or self._strangers else None):
                    self._accept()
                self._stop_abandoned()
            except OSError:  # such as no descriptors left, or the listener closing
                time.sleep(TICK)

    def stop(self) -> None:
        self._stopping = True
        for client in list(self._clients.values()):
            _hang_up(client.channel)
            client.abandon()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def attend(self, channel: Channel, *, local: bool) -> None:
        channel.deadline = time.monotonic() + GREETING_SECONDS
        try:
            try:
                greeting = greet(channel, self._tls, local=local)
                self._strangers.pop(channel, None)
                if not isinstance(greeting, CancelRequest):
                    self._converse(channel, greeting)
                elif client := self._clients.get(greeting.key):
                    client.cancel()
            except TidemillError as error:
                channel.send(b"E", report("FATAL", getattr(error, "code", "XX000"), str(error)))
                channel.flush()
        except EOFError, OSError:
            pass
        except Exception:
            log.exception("The SQL endpoint met a fault, and has closed that connection.")
        finally:
            self._strangers.pop(channel, None)
            channel.close()
            connection.close()

    def _accept(self) -> None:
        connected, (address, *_) = self._listener.accept()
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # The oldest makes way, so that silent connections cannot keep others out.
        for channel in list(self._strangers)[: -MAX_STRANGERS + 1]:
            _hang_up(channel)
        self._strangers[channel := Channel(connected)] = None
        local = ip_address(address).is_loopback
        threading.Thread(target=self.attend, args=[channel], kwargs={"local": local}, daemon=True).start()

    def _converse(self, channel: Channel, credentials: Credentials) -> None:
        credentials.check()
        if not self._seats.acquire(blocking=False):
            raise Fatal("53300", f"There are {MAX_CLIENTS} connections already. Close one and try again.")
        key = struct.pack("!ii", secrets.randbits(31), secrets.randbits(31))
        try:
            channel.deadline = None
            with closing(Conversation(channel, credentials)) as self._clients[key]:
                self._clients[key].serve(key)
        finally:
            self._clients.pop(key, None)
            self._seats.release()

    def _stop_abandoned(self) -> None:
        for client in [client for client in list(self._clients.values()) if client.busy]:
            departure = select.poll()
            with suppress(ValueError):  # it has just been closed
                departure.register(client.channel.socket, LEFT)
            if departure.poll(0):
                client.abandon()
            elif client.cancelled:  # one that came just as the query began is lost
                client.cancel()


def _hang_up(channel: Channel) -> None:
    with suppress(OSError):
        socket.socket.shutdown(channel.socket, socket.SHUT_RDWR)
