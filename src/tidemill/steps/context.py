"""What a step's code has at hand while it runs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.steps.order import WorkOrder

if TYPE_CHECKING:
    from tidemill.warehouse.protocol import Warehouse

MAX_WARNINGS = 100


class Listener(Protocol):
    def log(self, level: str, text: str) -> None: ...

    def progress(self, text: str, rows: int | None, fraction: float | None) -> None: ...


class Context:
    def __init__(self, order: WorkOrder, workspace: Workspace, listener: Listener) -> None:
        self.order = order
        self.workspace = workspace.for_guest() if order.guarded else workspace
        self.warnings: list[str] = []
        # Closed when the attempt ends.
        self.resources = ExitStack()
        self._listener = listener
        self._warehouses: dict[str, Warehouse] = {}
        self._stoppers: list[Callable[[], object]] = []

    @property
    def folder(self) -> Path:
        """Where the run keeps its extracts and reports. It outlasts retries."""
        folder = self.workspace.home.run(self.order.job_id, self.order.run)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def parameters(self) -> dict[str, Any]:
        """What users' SQL may name as `$slot`, `$interval_start` and `$interval_end`."""
        order = self.order
        return {
            "slot": order.slot,
            "interval_start": order.interval_start,
            "interval_end": order.interval_end,
        }

    def log(self, text: str, level: str = "INFO") -> None:
        self._listener.log(level, text)

    def warn(self, text: str) -> None:
        """Shows on the step and on the run, as well as in the log."""
        self.log(text, "WARN")
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(text)

    def progress(self, text: str = "", *, rows: int | None = None, fraction: float | None = None) -> None:
        """Cheap enough to call for every batch."""
        self._listener.progress(text, rows, fraction)

    def warehouse(self, name: str = WAREHOUSE) -> "Warehouse":
        """The attempt's session on that connection."""
        if name not in self._warehouses:
            warehouse = self._warehouses[name] = self.workspace.warehouse(name)
            self.resources.callback(warehouse.close)
            self.resources.enter_context(self.on_stop(warehouse.interrupt))
        return self._warehouses[name]

    @contextmanager
    def on_stop(self, stopper: Callable[[], object]) -> Iterator[None]:
        """If the step is cancelled or times out meanwhile, `stopper` gets half a second, in another thread."""
        self._stoppers.append(stopper)
        try:
            yield
        finally:
            self._stoppers.remove(stopper)

    def stop(self) -> None:
        for stopper in self._stoppers[::-1]:
            stopper()
