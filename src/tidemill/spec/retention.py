"""How long things are kept, unless a definition says otherwise. Housekeeping reads these without Pydantic."""

from datetime import timedelta

DEFAULT_RETENTION = {"days": 30, "fetches": 10}
DEFAULT_HISTORY = timedelta(days=90)
