"""A Python step: a function in the project folder."""

import inspect
import logging
import os
import sys
import traceback
from collections.abc import Callable
from datetime import datetime
from functools import cache
from importlib import import_module, machinery
from importlib.util import find_spec
from pathlib import Path
from typing import Any
lazy import asyncio

from tidemill.core.errors import TidemillError, suggest
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.steps import PythonStep
from tidemill.steps.context import Context
from tidemill.steps.order import Result
lazy from tidemill.steps.tables import Tables


class StepContext:
    """The argument of a Python step's function."""

    def __init__(self, context: Context) -> None:
        order = context.order
        self.job: str = order.job
        self.run: int = order.run
        self.step: str = order.step
        self.attempt: int = order.attempt
        self.slot: datetime = order.slot
        self.interval_start: datetime = order.interval_start
        self.interval_end: datetime = order.interval_end
        self.logger = self.log = logging.getLogger("step")
        self._context = context

    def warn(self, text: object) -> None:
        self._context.warn(str(text))

    def progress(self, text: object = "", *, rows: float | None = None, fraction: float | None = None) -> None:
        # The scheduler reads and stores these, so a wrong type must fail here, in the step.
        self._context.progress(
            str(text).encode(errors="backslashreplace").decode().replace("\0", ""),
            rows=None if rows is None else min(max(int(rows), 0), sys.maxsize),
            fraction=None if fraction is None else min(max(0.0, float(fraction)), 1.0),
        )

    @property
    def warehouse(self) -> Tables:
        return self.connection(WAREHOUSE)

    def connection(self, name: str) -> Tables:
        return Tables(self._context.warehouse(name), self._context.parameters)


def run(step: PythonStep, context: Context) -> Result:
    project = context.workspace.project
    _import_from(project)
    os.chdir(project)
    try:
        function, wants_context = _find(step.python)
        returned = function(StepContext(context)) if wants_context else function()
        if inspect.iscoroutine(returned):
            asyncio.run(returned)
        elif inspect.isgenerator(returned) or inspect.isasyncgen(returned):
            raise TidemillError(f"{step.python} has a yield, so calling it does nothing. Make it a plain function.")
    except SystemExit as stop:
        if stop.code not in (0, None):
            raise TidemillError(f"{step.python} called sys.exit({stop.code!r}).") from None
    except TidemillError:
        raise
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_own(frame.filename, project)]
        where = f" ({Path(frames[-1].filename).relative_to(project)}, line {frames[-1].lineno})" if frames else ""
        ours = error.__traceback__
        context.log("".join(traceback.format_exception(type(error), error, ours and ours.tb_next)).rstrip(), "ERROR")
        raise TidemillError(f"{type(error).__name__}: {error}{where}") from None
    return Result()


def _is_own(path: str, project: str) -> bool:
    return f"{path}/".startswith(f"{project}/") and "site-packages" not in path


def practise() -> None:
    """For a spare worker: as much of an import as runs none of the project's code."""
    find_spec("tidemill_practice")
    _Uncached(__name__, __file__).get_code(__name__)


def forget_project() -> None:
    """After practising: the worker may go on to a step whose libraries no file in the project must stand in for."""
    del sys.path[0], sys.path_hooks[0]
    _import_from.cache_clear()
    logging.getLogger().setLevel(logging.WARNING)


@cache
def _find(target: str) -> tuple[Callable[..., Any], bool]:
    module_name, _, name = target.partition(":")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise TidemillError(f"There is no {module_name.replace('.', '/')}.py in the project folder.") from None
    if not callable(function := getattr(module, name, None)):
        own = Path(f"{module_name}.py").absolute()
        if own.is_file() and str(own) != getattr(module, "__file__", None):
            raise TidemillError(f"Python has a module of its own named {module_name}. Rename {module_name}.py.")
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise TidemillError(f"{module.__file__} has no function '{name}'. {suggest(name, functions)}")
    parameters = list(inspect.signature(function).parameters.values())
    return function, bool(parameters) and parameters[0].kind is not inspect.Parameter.VAR_KEYWORD


class _Uncached(machinery.SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, Any]:
        # Bytecode is matched to its source by size and whole second, which misses a quick edit.
        raise OSError


@cache
def _import_from(project: str) -> None:
    """Once for each worker, which serves a single run."""
    finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES), (_Uncached, machinery.SOURCE_SUFFIXES)
    )

    def hook(path: str) -> Any:
        if not _is_own(path, project):
            raise ImportError
        return finder(path)

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.pop(project, None)
    sys.path.insert(0, project)
    logging.getLogger().setLevel(logging.INFO)
