"""The one place where HTTP clients are made."""

import ssl
from functools import cache
from importlib.metadata import version

import httpx

CONNECT_SECONDS = 15


def client(timeout: float = 60) -> httpx.Client:
    """It follows no redirect: the caller decides what may be sent to the new address."""
    return httpx.Client(
        timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
        verify=_trust(),
        headers={"User-Agent": f"Tidemill/{version('tidemill')}"},
    )


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    return httpx.create_ssl_context()
