"""The one place where secrets are taken out of text, before it is stored or shown."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "•••"
# Masking a shorter secret would garble ordinary text, and the gaps would give it away.
SHORTEST = 4


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        # Logs are masked line by line, so each line of a longer secret is a secret too.
        parts = {part for secret in secrets for part in (secret, *secret.splitlines())}
        spellings = {
            spelling
            for part in parts
            if len(part) >= SHORTEST
            for spelling in (
                part,
                quote(part),
                quote(part, safe=""),
                quote_plus(part),
                json.dumps(part)[1:-1],
            )
        }
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if spellings else None

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text
