"""What every step has, and the plainest kinds that users write."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from tidemill.core.errors import BadInput
from tidemill.spec.base import Definition, Duration, Mistake, Name, Several, unknown_key
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.spec.kinds import Kinds
from tidemill.spec.lineage import script_tables
from tidemill.spec.scope import Scope

step_kinds: Kinds[type[Step]] = Kinds("step")


class Step(Definition):
    """A subclass sets `kind`, which registers it."""

    kind: ClassVar[str]
    # Users write it by a field named for its kind, as in `shell: ./export.sh`. Others come from shorthands.
    by_users: ClassVar[bool] = False
    # "module:function"; it takes this step and a `Context`, and returns a `Result`.
    runner: ClassVar[str]
    # When its process dies: repeat it (it commits once or not at all), leave it to `retries`,
    # or leave it to a person.
    if_interrupted: ClassVar[Literal["repeat", "retry", "ask"]] = "retry"
    # It runs users' code on the host: only the operator defines it, and its worker serves no other run.
    reaches_host: ClassVar[bool] = False
    # That code runs only in child processes, so a worker that has none left may serve others after all.
    in_children: ClassVar[bool] = False

    needs: Several[str] = Field(default_factory=list)
    when: Literal["success", "failure", "always"] = "success"
    retries: int | None = Field(None, ge=0, le=100, description="Default: the job's")
    timeout: Duration | None = Field(None, description="For each attempt. Default: only the job's")
    queue: Name | None = Field(None, description="In a cluster, which workers run it. Default: the job's")
    reads: Several[str] = Field(default_factory=list, description="Tables, as schema.table")
    writes: Several[str] = Field(default_factory=list, description="Tables, as schema.table")

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in vars(cls):
            step_kinds.register(cls.kind, cls)

    def resolve(self, scope: Scope) -> Step:
        """Checks what a user's step refers to, and completes `reads` and `writes`."""
        return self

    @property
    def connections(self) -> list[str]:
        """The connections that it occupies while it runs."""
        return []

    @property
    def skip(self) -> str | None:
        """Why there is nothing to do, if that is known without running it."""
        return None

    @property
    def counts_rows(self) -> bool:
        """Whether its rows add to the run's."""
        return True

    @property
    def summary(self) -> str:
        """One line that tells people what it does."""
        return ""


class Shorthand(Definition):
    """A job's `sync:`, `cache:`, `index:` or `deliver:`."""

    def expand(self, scope: Scope) -> dict[str, Step]:
        """The steps that it stands for. Raises `Mistake` where it refers to something that is not there."""
        raise NotImplementedError


class SqlStep(Step):
    kind = "sql"
    by_users = True
    runner = "tidemill.steps.sql:run"

    sql: str = Field(min_length=1)
    connection: str = WAREHOUSE

    def resolve(self, scope: Scope) -> Step:
        connection = scope.connection(self.connection, "warehouse", "connection")
        reads, writes = script_tables(self.sql, self.connection, connection, scope.models)
        return self.model_copy(
            update={"reads": sorted({*self.reads, *reads}), "writes": sorted({*self.writes, *writes})}
        )

    @property
    def connections(self) -> list[str]:
        return [self.connection]

    @property
    def summary(self) -> str:
        return " ".join(self.sql.split())


class PythonStep(Step):
    kind = "python"
    by_users = True
    runner = "tidemill.steps.python:run"
    reaches_host = True

    python: str

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, target: str) -> str:
        module, _, function = target.partition(":")
        if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), function)):
            raise BadInput(f"'{target}' is not module:function. For score() in tasks.py, write tasks:score.")
        return target

    @property
    def summary(self) -> str:
        return self.python


class ShellStep(Step):
    kind = "shell"
    by_users = True
    runner = "tidemill.steps.shell:run"
    reaches_host = in_children = True

    shell: str = Field(min_length=1)

    @property
    def summary(self) -> str:
        return " ".join(self.shell.split())


def parse_step(data: object) -> Step:
    if isinstance(data, Step):
        return data
    kinds = {kind: step for kind, step in step_kinds.all().items() if step.by_users}
    keys = list(data) if isinstance(data, dict) else []
    named = [key for key in keys if key in kinds]
    if len(named) == 1:
        return kinds[named[0]].model_validate(data)
    if named:
        raise Mistake(f"A step does one thing. Move '{named[1]}' to a step of its own.", named[1])
    for key in keys:
        if key not in Step.model_fields and key != "connection":
            raise unknown_key(key, [*kinds, *Step.model_fields])
    raise Mistake(f"Say what this step does, with one of: {', '.join(sorted(kinds))}.")


AnyStep = Annotated[SerializeAsAny[Step], BeforeValidator(parse_step)]
