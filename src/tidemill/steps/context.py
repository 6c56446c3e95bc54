"""What a step's code has at hand while it runs."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from tidemill.connectors.workspace import Workspace
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.steps.order import WorkOrder
from tidemill.storage import Storage, storage_of
from tidemill.storage.base import erase
lazy from tidemill.warehouse.protocol import Warehouse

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
        self._outputs: dict[str, Path] = {}
        self._published: set[tuple[Path, int]] = set()

    @cached_property
    def storage(self) -> Storage:
        return storage_of(self.workspace.home)

    @cached_property
    def folder(self) -> Path:
        """The run's folder on this host. Steps name their files to each other by paths relative to it."""
        folder = self._run_folder(self.order.run)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def output_folder(self, name: str) -> Path:
        """For files that later steps or people need. They are in the storage before the step succeeds.

        In shared storage each attempt has a folder of its own, so no copy goes stale and no attempt harms another.
        """
        if not self.storage.shared:
            return self.folder / name
        if name not in self._outputs:
            folder = self._outputs[name] = self.folder / name / secrets.token_hex(6)
            self.resources.push(lambda failure, *_: erase(folder) if failure else self.publish())
        return self._outputs[name]

    def publish(self) -> None:
        """Stores the output now. For a step that is about to commit something that relies on it."""
        files = (path for folder in self._outputs.values() for path in folder.rglob("*") if path.is_file())
        if new := {(path, path.stat().st_mtime_ns) for path in files} - self._published:
            self.storage.put_all([path for path, _ in new])
            self._published |= new

    def files(self, names: Iterable[str], run: int | None = None) -> list[Path]:
        """The output of earlier steps, wherever they ran. A file that is no longer kept does not exist."""
        folder = self.folder if run is None else self._run_folder(run)
        return self.storage.fetch_all([folder / name for name in names])

    def _run_folder(self, run: int) -> Path:
        folder = self.storage.local(self.workspace.home.run(self.order.job_id, run))
        self.resources.enter_context(self.storage.using(folder))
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

    def warehouse(self, name: str = WAREHOUSE) -> Warehouse:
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
