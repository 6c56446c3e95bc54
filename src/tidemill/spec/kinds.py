"""The registry of the kinds of step and connection.

A definition registers itself when its class is made. It names its code as "module:attribute" rather than
importing it, so the scheduler and the command line never load Arrow or a driver.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from tidemill.core.errors import BadInput, suggest

BUILT_IN = (
    "connections.databases",
    "connections.files",
    "connections.uploads",
    "connections.apis",
    "connections.messaging",
    "steps",
    "http",
    "sync",
    "cache",
    "index",
    "deliver",
)


@cache
def _load() -> None:
    for module in BUILT_IN:
        import_module(f"tidemill.spec.{module}")
    for plugin in entry_points(group="tidemill.kinds"):
        plugin.load()


class Kinds[T]:
    def __init__(self, of: str) -> None:
        self._of = of
        self._kinds: dict[str, T] = {}

    def register(self, kind: str, definition: T) -> None:
        self._kinds[kind] = definition

    def all(self) -> dict[str, T]:
        _load()
        return self._kinds

    def __getitem__(self, kind: str) -> T:
        if kind not in self.all():
            raise BadInput(f"Unknown kind of {self._of} '{kind}'. {suggest(kind, self._kinds)}")
        return self._kinds[kind]
