"""The one place where HTTP clients are made."""

import ssl
from functools import cache
from importlib.metadata import version

import httpx

CONNECT_SECONDS = 15


def client(timeout: float = 60, *, direct: bool = False) -> httpx.Client:
    """It follows no redirect: the caller decides what may be sent to the new address.

    A `direct` one ignores the environment's proxies, behind which the address guard would see nothing.
    """
    return httpx.Client(
        timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
        trust_env=not direct,
        verify=_trust(),
        headers={"User-Agent": f"Tidemill/{version('tidemill')}"},
    )


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    return httpx.create_ssl_context()
