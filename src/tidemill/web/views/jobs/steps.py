"""Adding, changing, linking and removing a job's steps."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect

from tidemill.actions.definitions import find_item, save_definition
from tidemill.actions.runs import retry_run, run_job
from tidemill.core.errors import BadInput, NotFound
from tidemill.core.graph import logical_order, reach, reverse
from tidemill.core.states import Status
from tidemill.spec.base import Definition
from tidemill.spec.deliver import Deliver
from tidemill.spec.index import Index
from tidemill.spec.models import Model
from tidemill.spec.steps import step_kinds
from tidemill.spec.sync_tables import SyncTable
from tidemill.store.definitions import Item, Kind
from tidemill.store.models import Job, Role, Run
from tidemill.store.queries.jobs import find_job
from tidemill.store.queries.runs import StepInfo
from tidemill.store.requests import await_scheduler
from tidemill.web.forms import Form, Hint
from tidemill.web.views.jobs.work import SQL, Trial, connections_for, try_query
from tidemill.web.visit import Visit, action

Steps = dict[str, dict[str, Any]]


@dataclass
class Editor:
    """The part of a definition that says what one step does."""

    form: Form
    kind: Kind
    name: str
    place: tuple[str, ...]
    # The fields in view. A step that people write has its others too, folded away.
    keys: list[str]
    trial: Trial = field(default_factory=Trial)

    @property
    def written(self) -> bool:
        return self.place[:1] == ("steps",)

    @property
    def testable(self) -> bool:
        return self.keys[0] in ("sql", "query")

    def fault(self, outcome: StepInfo | None) -> int | None:
        """The line that the test, or else the run, failed on."""
        found = re.search(r"^At line (\d+):", (outcome and outcome.error) or "", re.MULTILINE)
        return self.trial.line if self.form.sent else int(found[1]) if found else None


def editor_of(visit: Visit, row: Job, step: str, needs: dict[str, list[str]]) -> Editor | None:
    definition = row.current.definition
    planned = next((each for each in row.current.plan.steps if each.name == step), None)
    hints = {"sql": SQL, "query": SQL, "queries.*": SQL, "enrich": SQL}

    def editor(
        model: type[Definition], keys: list[str], *place: str, kind: Kind = "job", name: str = row.name
    ) -> Editor:
        part = _part(definition if kind == "job" else find_item(visit.workspace, kind, name)[0], place)
        return Editor(Form(model, part, visit.request.POST, Item(part).stamp, hints), kind, name, place, keys)

    if "steps" in definition:
        addable = [kind for kind, each in step_kinds.all().items() if each.by_users]
        if not (kind := planned.kind if planned else visit.choice("add", addable)):
            return None
        later, own = reach(reverse(needs), [step]), needs.get(step, [])
        hints |= {
            "needs": Hint(label="After", choices=[*own, *(name for name in needs if name not in later)]),
            "when": Hint(label="Runs on", description="Of the steps that it is after"),
            "connection": Hint(choices=connections_for(visit, "warehouse")),
            "http.connection": Hint(choices=connections_for(visit, "source")),
            "shell": Hint("area", "Command"),
            "python": Hint(label="Function", description="As module:function, in the project folder"),
        }
        made = editor(step_kinds[kind], [kind, "needs"], "steps", step)
        made.form.name.stored = step
        return made
    match planned and planned.kind:
        case "cache" if planned:
            return editor(Model, ["sql"], kind="model", name=planned.definition["model"])
        case "index":
            return editor(Index, ["query"], "index")
        case "render":
            return editor(Deliver, ["queries" if definition["deliver"].get("queries") else "query"], "deliver")
        case "enrich" if planned:
            return editor(SyncTable, ["enrich"], "sync", "tables", planned.definition["name"])
    return None


def submit(visit: Visit, row: Job, editor: Editor, run: Run | None) -> HttpResponse | None:
    """None where the page is to be drawn again, with the form as it was sent."""
    form, wish = editor.form, visit.request.POST.get("do")
    if wish == "test" and editor.testable:
        editor.trial = try_query(visit, form[editor.keys[0]].text, form["connection"].text, "step")
        return None
    if not _save(visit, editor):
        return None
    started = None
    if wish == "retry":
        # A run keeps its version, so only a job that has not changed can go on where it failed.
        unchanged = run and run.version_id == find_job(visit.workspace, row.name).version_id
        if run and unchanged and run.status in (Status.FAILED, Status.CANCELLED):
            started = retry_run(visit.actor, visit.workspace, run.id)
        else:
            started = run_job(visit.actor, visit.workspace, row.name)
        await_scheduler()
    step = form.name.value if editor.written else visit.text("step")
    return redirect(visit.here(step=step, add=None, run=started and started.id))


def _save(visit: Visit, editor: Editor) -> bool:
    form, place = editor.form, editor.place
    definition, stamp = find_item(visit.workspace, editor.kind, editor.name)
    # Only a change to this same part is a conflict: two people may work on different steps.
    own = form.stamp
    if own == Item(_part(definition, place)).stamp:
        form.stamp = stamp
    if editor.written:
        old, new = place[1], form.name.value
        if not new or (new != old and new in definition["steps"]):
            form.name.errors.append(f"There is already a step named '{new}'." if new else "Give it a name.")
        steps = definition["steps"] | {old: {editor.keys[0]: ""} | form.value}
        definition, place = definition | {"steps": _renamed(steps, old, new or old)}, ("steps", new)
    elif place:
        definition = deepcopy(definition)
        _part(definition, place[:-1])[place[-1]] = form.value
    else:
        definition = form.value
    saved = form.save(visit, editor.kind, editor.name, definition, place)
    form.stamp = own
    return saved


def _part(definition: dict[str, Any], place: tuple[str, ...]) -> dict[str, Any]:
    for key in place:
        definition = definition.get(key) or {}
    return definition


def _renamed(steps: Steps, old: str, new: str) -> Steps:
    return {
        new if name == old else name: _needing(step, [new if need == old else need for need in step.get("needs", [])])
        for name, step in steps.items()
    }


def _needing(step: dict[str, Any], needs: list[str]) -> dict[str, Any]:
    return {key: value for key, value in (step | {"needs": needs}).items() if key != "needs" or needs}


def _steps_of(visit: Visit, name: str, *wanted: str) -> tuple[dict[str, Any], Steps, str]:
    visit.actor.require(Role.ADMIN, visit.workspace, "change a job's steps")
    definition, stamp = find_item(visit.workspace, "job", name)
    for step in wanted:
        if step not in definition.get("steps", {}):
            raise NotFound(f"{name} has no step named '{step}' that can be changed. Reload the page.")
    return definition, definition["steps"], stamp


@action
def link(visit: Visit, name: str) -> HttpResponse:
    first, then = visit.text("from"), visit.text("to")
    definition, steps, stamp = _steps_of(visit, name, first, then)
    needs = [need for need in steps[then].get("needs", []) if need != first]
    steps[then] = _needing(steps[then], needs if visit.text("remove") else [*needs, first])
    logical_order({each: step.get("needs", []) for each, step in steps.items()})
    save_definition(visit.actor, visit.workspace, "job", name, definition, stamp)
    return visit.back()


@action
def remove_step(visit: Visit, name: str) -> HttpResponse:
    gone = visit.text("step")
    definition, steps, stamp = _steps_of(visit, name, gone)
    if len(steps) == 1:
        raise BadInput("A job needs a step. Add another first, or remove the job.")
    definition["steps"] = {
        each: _needing(step, [need for need in step.get("needs", []) if need != gone])
        for each, step in steps.items()
        if each != gone
    }
    save_definition(visit.actor, visit.workspace, "job", name, definition, stamp)
    return redirect(visit.url("job", name))
