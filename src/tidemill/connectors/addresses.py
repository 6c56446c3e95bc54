"""The address guard: what anyone but the operator typed may not reach this machine, or its cloud's metadata.

The rule is applied to the address that a socket is about to connect to, so no redirect or DNS answer gets round it.
"""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

from tidemill.core.errors import Forbidden, Unreachable

LOOPBACK = ("127.0.0.0/8", "0.0.0.0/8", "::/96")
# With the two metadata services that are not link-local.
LINK_LOCAL = ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32", "100.100.100.200/32")
BARRED = [ip_network(network) for network in (*LOOPBACK, *LINK_LOCAL)]
NAT64 = ip_network("64:ff9b::/96")

# While the guard is on, the connections that it has refused.
_refused: ContextVar[list[object] | None] = ContextVar("refused", default=None)


def is_barred(address: str) -> bool:
    ip = ip_address(address.partition("%")[0])
    if isinstance(ip, IPv6Address):
        ip = ip.ipv4_mapped or ip.sixtofour or (ip_address(ip.packed[-4:]) if ip in NAT64 else ip)
    return any(ip in network for network in BARRED)


def refusal(name: str) -> Forbidden:
    return Forbidden(
        f"'{name}' leads to a loopback or link-local address, which only the instance's operator may name. "
        "Use another address, or ask the operator to define it."
    )


def resolve(name: str, host: str) -> list[str]:
    """The host's addresses, for a library that opens its own sockets. It must be given these, and not the host."""
    try:
        found = list(dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))
    except OSError, ValueError:
        raise Unreachable(f"'{name}' did not answer: there is no host named {host}. Check its address.") from None
    if any(map(is_barred, found)):
        raise refusal(name)
    return found


@contextmanager
def guard(name: str, on: bool = True) -> Iterator[None]:
    """Holds for every Python socket that this thread connects inside the block."""
    if not on:
        yield
        return
    _install()
    refused: list[object] = []
    token = _refused.set(refused)
    try:
        yield
    except Exception:
        if refused:  # each library has its own words for a connection that failed
            raise refusal(name) from None
        raise
    finally:
        _refused.reset(token)


@cache
def _install() -> None:
    sys.addaudithook(_watch)


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("socket.connect", "socket.sendto", "open") or (refused := _refused.get()) is None:
        return
    if event == "open":
        if str(arguments[0]).endswith("netrc"):  # requests would sign in with the operator's passwords
            raise PermissionError
    elif not _is_allowed(arguments[1]):
        refused.append(arguments[1])
        raise PermissionError


def _is_allowed(target: object) -> bool:
    """Neither a unix socket is, nor a name that the system has yet to resolve."""
    try:
        return isinstance(target, tuple) and not is_barred(target[0])
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
