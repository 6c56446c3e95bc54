"""What serving pages needs of Django."""

import hashlib
import ipaddress
import os
from typing import Any
from urllib.parse import urlsplit

from tidemill.core.errors import BadInput
from tidemill.home import Home
from tidemill.web import settings as pages


def web_settings(home: Home, address: str) -> dict[str, Any]:
    public = urlsplit(os.environ.get("TIDEMILL_URL", ""))
    if public.geturl() and not (public.scheme in ("http", "https") and public.hostname):
        raise BadInput("TIDEMILL_URL is not an address. Write it as https://tidemill.example.com.")
    # On loopback, any other name is a page elsewhere that has pointed its DNS here.
    named = ipaddress.ip_address(address).is_loopback or public.hostname
    # Cookies ignore the port, so two projects on one machine need their own names.
    project = hashlib.sha256(os.fsencode(home.project)).hexdigest()[:8]
    return {name: value for name, value in vars(pages).items() if name.isupper()} | {
        "ROOT_URLCONF": "tidemill.server.urls",
        "ALLOWED_HOSTS": ["localhost", "127.0.0.1", "[::1]", address, public.hostname or address] if named else ["*"],
        "CSRF_TRUSTED_ORIGINS": [f"{public.scheme}://{public.netloc}"] if public.hostname else [],
        "SESSION_COOKIE_NAME": f"tidemill_{project}",
        "CSRF_COOKIE_NAME": f"tidemill_{project}_csrf",
        "SESSION_COOKIE_SECURE": public.scheme == "https",
        "CSRF_COOKIE_SECURE": public.scheme == "https",
    }
