"""What serving pages needs of Django."""

import hashlib
import ipaddress
import os
from importlib.metadata import distribution
from typing import Any
from urllib.parse import urlsplit

from tidemill.core.errors import BadInput
from tidemill.home import Home
from tidemill.web import settings as pages

# Of a body that is read, and of any at all, such as a webhook's.
LARGEST_BODY, LARGEST_REQUEST = 5_000_000, 32_000_000


def web_settings(home: Home, address: str) -> dict[str, Any]:
    public = urlsplit(os.environ.get("TIDEMILL_URL", ""))
    if public.geturl() and not (public.scheme in ("http", "https") and public.hostname):
        raise BadInput("TIDEMILL_URL is not an address. Write it as https://tidemill.example.com.")
    # On loopback, any other name is a page elsewhere that has pointed its DNS here.
    named = ipaddress.ip_address(address).is_loopback or public.hostname
    # Cookies ignore the port, so two projects on one machine need their own names. Hosts behind one address share.
    project = hashlib.sha256(os.fsencode(public.geturl() or home.project)).hexdigest()[:8]
    return {name: value for name, value in vars(pages).items() if name.isupper()} | {
        "MIDDLEWARE": ["tidemill.api.errors.OneShape", *pages.MIDDLEWARE],
        # Found without importing it, which needs these settings.
        "STATICFILES_DIRS": [*pages.STATICFILES_DIRS, str(distribution("django-ninja").locate_file("ninja/static"))],
        "DATA_UPLOAD_MAX_MEMORY_SIZE": LARGEST_BODY,
        "ROOT_URLCONF": "tidemill.server.urls",
        "ALLOWED_HOSTS": ["localhost", "127.0.0.1", "[::1]", address, public.hostname or address] if named else ["*"],
        "CSRF_TRUSTED_ORIGINS": [f"{public.scheme}://{public.netloc}"] if public.hostname else [],
        "SESSION_COOKIE_NAME": f"tidemill_{project}",
        "CSRF_COOKIE_NAME": f"tidemill_{project}_csrf",
        "SESSION_COOKIE_SECURE": public.scheme == "https",
        "CSRF_COOKIE_SECURE": public.scheme == "https",
    }


def waitress_settings() -> dict[str, Any]:
    limits = {"max_request_body_size": LARGEST_REQUEST, "max_request_header_size": 64_000}
    if urlsplit(os.environ.get("TIDEMILL_URL", "")).scheme != "https":
        return limits
    # Only a proxy can have ended the TLS, and the last address that it adds is the visitor's.
    return limits | {"trusted_proxy": "*", "trusted_proxy_headers": {"x-forwarded-for"}}
