"""YAML files that remember the line of each key."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tidemill.core.errors import BadInput
from tidemill.spec.base import Place

MAX_BYTES = 10_000_000
# Counted with aliases expanded.
MAX_VALUES = 1_000_000
NO_BREAK = re.compile(r"^ *(?:- *)?(?:[\w.-]+: *)?\xa0", re.MULTILINE)
HINTS = {
    "found character '`'": "Remove the ``` lines around the text.",
    "found character '\\t'": "Indent with spaces, not tabs.",
    "undefined alias": 'A value that starts with * needs quotes, as in cron: "*/5 * * * *".',
    "found character '@'": 'A value that starts with @ needs quotes, as in cron: "@daily".',
    "mapping values are not allowed": "Check the indentation, and quote any value that holds ': '.",
    "unknown escape character": "Inside double quotes a backslash must be doubled. Or use single quotes.",
    "expected ',' or '}'": "Inside { }, quote any value that holds a comma, a brace or ${...}.",
    "another document": "Remove the '---' line: a file holds one document.",
}


def read_text(path: Path, name: str) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{name}: The file is over {MAX_BYTES // 1_000_000} MB. Split it into several.")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput(f"{name}:{line}: This line is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{name}: Cannot read the file: {error.strerror}.") from None


class _Values(SafeConstructor):
    def as_written(self, node: ScalarNode) -> object:
        """Keeps dates, and numbers such as 0123 or 12e3, as text: the definition knows which type it wants."""
        for number in (int, float):
            try:
                if str(value := number(node.value)) == node.value:
                    return value
            except ValueError:
                continue
        return node.value


for _tag in ("int", "float", "timestamp"):
    _Values.add_constructor(f"tag:yaml.org,2002:{_tag}", _Values.as_written)


@dataclass(frozen=True)
class Document:
    name: str
    data: dict[Any, Any]
    root: Node | None

    @classmethod
    def parse(cls, text: str, name: str) -> Document:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Values
        try:
            root = yaml.compose(text)
            _refuse_huge(root, name)
            data = None if root is None else yaml.constructor.construct_document(root)
        except RecursionError:
            raise BadInput(f"{name}: The values are nested too deeply. Check the brackets.") from None
        except YAMLError as error:
            if pasted := NO_BREAK.search(text):
                line = text.count("\n", 0, pasted.end()) + 1
                raise BadInput(
                    f"{name}:{line}: This line has a no-break space, as text from a web page may. Retype it."
                ) from None
            raise BadInput(_explain(error, name)) from None
        if data is not None and not isinstance(data, dict):
            raise BadInput(f"{name}:1: Expected lines of the form 'key: value'.")
        return cls(name, data or {}, root)

    def find(self, place: Place) -> tuple[int, Place]:
        """The line of a place, and as much of the place as the file has."""
        node, line = self.root, 1
        found: list[str | int] = []
        for key in place:
            if isinstance(node, MappingNode):
                pair = next((pair for pair in node.value if pair[0].value == str(key)), None)
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                pair = (node.value[key], node.value[key])
            else:
                pair = None
            if pair:
                node, line = pair[1], pair[0].start_mark.line + 1
                found.append(key)
        return line, tuple(found)


def _refuse_huge(root: Node | None, name: str) -> None:
    nodes = [root]
    for _ in range(MAX_VALUES):
        if not nodes:
            return
        if isinstance(node := nodes.pop(), MappingNode):
            nodes += [value for _, value in node.value]
        elif isinstance(node, SequenceNode):
            nodes += node.value
        if len(nodes) > MAX_VALUES:
            break
    raise BadInput(f"{name}: The file holds over {MAX_VALUES:,} values, aliases included. Split it.")


def _explain(error: YAMLError, name: str) -> str:
    mark = getattr(error, "problem_mark", None)
    where = f"{name}:{mark.line + 1}" if mark else name
    problem = " ".join(str(getattr(error, "problem", None) or error).split())
    if isinstance(error, DuplicateKeyError):
        # The library's message goes on to quote both values, which may be secrets.
        return f"{where}: The key {problem.partition(' with value')[0].partition(' key ')[2]} is here twice. Keep one."
    hint = next((hint for cause, hint in HINTS.items() if cause in problem), None)
    start = getattr(error, "context_mark", None)
    near = f"on line {start.line + 1} and below" if start else "here"
    return f"{where}: Not valid YAML: {problem}. {hint or f'Check the indentation, quotes and brackets {near}.'}"
