"""What `tidemill up` says on standard error: lines for people or, with TIDEMILL_LOG_FORMAT=json, for programs."""

import json
import logging
import os
from datetime import UTC, datetime

from tidemill.core.errors import BadInput

# Given as `extra`, they become fields of their own.
FACTS = ("job", "run", "status")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: getattr(record, name) for name in FACTS if hasattr(record, name)}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def in_json() -> bool:
    if (chosen := os.environ.get("TIDEMILL_LOG_FORMAT") or "text") not in ("text", "json"):
        raise BadInput(f"TIDEMILL_LOG_FORMAT is '{chosen}'. Set it to text or json.")
    return chosen == "json"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if in_json() else logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("tidemill").setLevel(logging.INFO)
    # A wrong address or a moment's queue is no news, and an address may hold a link's secret.
    for chatty in ("django.request", "django.security.csrf", "waitress.queue"):
        logging.getLogger(chatty).setLevel(logging.ERROR)


def greet(text: str) -> None:
    if in_json():
        logging.getLogger("tidemill").info(text)
    else:
        print(text, flush=True)
