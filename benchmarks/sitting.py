"""What the workloads of one run share: their sizes, their servers and their figures."""

import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ours import Tidemill
from tools import ROOT, Tool, environment

sys.path.append(str(ROOT))
from tests.support.programs import new_database, postgres_program


class Row(NamedTuple):
    title: str
    more_is_better: bool = False


class Sample(NamedTuple):
    figure: float
    megabytes: float


@dataclass
class Sitting:
    rounds: int
    # Of the usual sizes.
    scale: float
    alone: bool
    tiny: bool
    resources: ExitStack
    # By row, then by tool.
    samples: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    environments: dict = field(default_factory=dict)
    # The URL of the database that syncs read, once it is made.
    orders: str = ""

    def size(self, usual):
        return max(round(usual * self.scale), 2)

    def record(self, row, tool, figure, megabytes):
        print(f"{row.title}: {tool} {figure:.4g} ({megabytes:.0f} MB)", file=sys.stderr)
        self.samples[row][tool].append(Sample(figure, megabytes))

    def folder(self):
        return Path(self.resources.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))

    def install(self, name):
        if name not in self.environments:
            self.environments[name] = Path(sys.prefix) if self.tiny and name == "Tidemill" else environment(name)
        return self.environments[name]

    def tool(self, name, kind=Tool):
        return kind(name, self.install(name), self.folder())

    def tidemill(self, kind=Tidemill):
        return self.tool("Tidemill", kind)

    def database(self):
        """The URL of a new, empty PostgreSQL database."""
        return new_database(self._postgres.url)

    @cached_property
    def _postgres(self):
        return self.resources.enter_context(postgres_program())
