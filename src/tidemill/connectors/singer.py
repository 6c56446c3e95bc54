"""A Singer tap as the source of a sync. Each table is one stream, read by a run of the tap of its own."""

import os
import shlex
import subprocess
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any, cast

import msgspec
import psutil

from tidemill.connectors.reading.records import decoder, encoder
from tidemill.connectors.reading.session import Session
from tidemill.connectors.scratch import scratch_folder
from tidemill.connectors.source import Batches, Fetch, Quiet, Reporter
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import TidemillError, suggest
from tidemill.core.words import counted
from tidemill.home import WORKER_MARK
from tidemill.spec.connections.apis import Singer, SingerTable
from tidemill.spec.reading import ColumnRule

MAX_MESSAGE = 64 << 20
Json = dict[str, Any]


class SingerSource:
    label = "Singer"

    def __init__(self, name: str, definition: Singer, workspace: Workspace) -> None:
        self._name = name
        self._definition = definition
        self._workspace = workspace

    def test(self) -> str:
        return f"The tap offers {counted(len(self.tables()), 'stream')}."

    def tables(self) -> list[str]:
        return [_id(stream) for stream in self._discover(Quiet())]

    def columns(self, name: str, table: Any) -> dict[str, str]:
        properties = _properties(self._find(self._discover(Quiet()), table.stream or name))
        return {column: _kind(schema) for column, schema in properties.items()}

    def fetch(self, fetch: Fetch[SingerTable]) -> Batches:
        table = fetch.table
        inputs: Json = {}
        names = {table.stream or fetch.name}
        if self._definition.catalog != "none":
            streams = self._discover(fetch.report)
            chosen = self._find(streams, table.stream or fetch.name)
            names = {_id(chosen), chosen.get("stream") or _id(chosen)}
            inputs[self._definition.catalog] = {"streams": [_selected(s, s is chosen, fetch) for s in streams]}
        # A tap's bookmark may fall within a day, and by_day replaces whole days.
        resumes = not fetch.whole and table.mode != "by_day"
        state = fetch.state.get("tap") if resumes else None
        if (state := fetch.asked.setdefault("tap", fetch.again.get("tap") if fetch.again else state)) is not None:
            inputs["state"] = decoder.decode(state)
            fetch.repeats = True  # taps send the records at their bookmark again
        with closing(Session(fetch, self._workspace.home)) as session, closing(self._messages(fetch, inputs)) as said:
            yield from session.record_batches(self._records(said, names, session))

    def close(self) -> None:
        pass

    def _records(self, messages: Iterator[Json], names: set[str], session: Session) -> Iterator[list[Any]]:
        fetch, others, found, astray = session.fetch, set(), False, False
        for message in messages:
            kind = str(message.get("type")).upper()
            if kind == "STATE":
                if not fetch.again:
                    # As text, so that its numbers stay exact wherever it is stored.
                    fetch.state["tap"] = encoder.encode(message.get("value")).decode()
            elif message.get("stream") not in names:
                others.add(str(message.get("stream")))
                astray = astray or kind == "RECORD"
            elif kind == "RECORD" and isinstance(message.get("record"), dict):
                found = True
                yield [message["record"]]
            elif kind == "SCHEMA":
                found = True
                exact = [name for name, schema in _properties(message).items() if _kind(schema) == "singer.decimal"]
                session.chooser.rules = dict.fromkeys(exact, ColumnRule(type="number")) | dict(session.chooser.rules)
            elif kind in ("RECORD", "BATCH"):
                raise TidemillError(f"The tap of '{self._name}' sent a {kind} without a record. Turn off its batching.")
        if not found and self._definition.catalog == "none":
            raise TidemillError(f"'{self._name}' sent no stream '{min(names)}'. {suggest(min(names), others)}")
        if not found and astray:  # its state would move past rows that were never loaded
            raise TidemillError(
                f"The tap of '{self._name}' was asked for '{min(names)}', but sent the records of "
                f"{', '.join(sorted(others))}. Turn off any setting that renames its streams."
            )

    def _messages(self, fetch: Fetch[SingerTable], inputs: Json) -> Generator[Json]:
        with self._tap(fetch.report, inputs) as output:
            for number, line in enumerate(iter(lambda: output.readline(MAX_MESSAGE), b""), 1):
                if not line.lstrip().startswith(b"{"):
                    fetch.report.log(line[:2000].decode(errors="replace").rstrip())
                    continue
                try:
                    yield decoder.decode(line)
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    raise TidemillError(
                        f"Line {number} from the tap of '{self._name}' is not valid JSON, or is over "
                        f"{MAX_MESSAGE >> 20} MB ({error}). Check the tap's version."
                    ) from None

    def _discover(self, report: Reporter) -> list[Json]:
        with self._tap(report, {}, "--discover") as output:
            data = output.read(4 * MAX_MESSAGE)
        try:
            return msgspec.convert(decoder.decode(data)["streams"], list[Json])
        except msgspec.MsgspecError, KeyError, TypeError:
            raise TidemillError(
                f"The tap of '{self._name}' printed no catalog for --discover. If it has none, set catalog: none."
            ) from None

    def _find(self, streams: list[Json], name: str) -> Json:
        for key in ("tap_stream_id", "stream"):
            if len(found := [stream for stream in streams if stream.get(key) == name]) == 1:
                return found[0]
        raise TidemillError(f"'{self._name}' has no stream '{name}'. {suggest(name, map(_id, streams))}")

    @contextmanager
    def _tap(self, report: Reporter, inputs: Json, *flags: str) -> Iterator[IO[bytes]]:
        """Its standard output. What it writes to standard error goes to the log."""
        command = [*shlex.split(self._definition.command), *flags]
        env = {k: v for k, v in os.environ.items() if not k.startswith("TIDEMILL_") or k == WORKER_MARK}
        last: deque[str] = deque(maxlen=3)

        def relay(errors: IO[bytes]) -> None:
            for line in iter(lambda: errors.readline(100_000), b""):
                if text := line.decode(errors="replace").rstrip():
                    last.append(self._workspace.mask(text)[:500])
                    report.log(text)

        with scratch_folder(self._workspace.home) as scratch:
            for option, value in ({"config": self._definition.config} | inputs).items():
                (path := scratch / f"{option}.json").write_bytes(encoder.encode(value))
                command += [f"--{option}", str(path.absolute())]
            pipes: Json = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            try:
                tap = subprocess.Popen(command, cwd=self._workspace.project, env=env | self._definition.env, **pipes)
            except OSError as error:
                raise TidemillError(
                    f"'{self._name}' cannot start {command[0]}: {error.strerror}. "
                    "Install the tap in an environment of its own, and give its path as 'command'."
                ) from None
            assert tap.stdout
            with tap, report.on_stop(lambda: _kill(tap.pid)):
                (relaying := threading.Thread(target=relay, args=[tap.stderr], daemon=True)).start()
                try:
                    yield cast(IO[bytes], tap.stdout)
                except BaseException:
                    _kill(tap.pid)
                    raise
                finally:
                    tap.stdout.close()
                    tap.wait()
                    relaying.join()
        if tap.returncode:
            raise TidemillError(
                f"The tap of '{self._name}' ended with status {tap.returncode}: {' | '.join(last) or 'it said nothing'}"
                ". Check its 'config'; the log has all that it said."
            )


def _kill(pid: int) -> None:
    with suppress(psutil.Error):
        tap = psutil.Process(pid)
        for process in (*tap.children(recursive=True), tap):
            with suppress(psutil.Error):
                process.kill()


def _id(stream: Json) -> str:
    return str(stream.get("tap_stream_id") or stream.get("stream"))


def _properties(holder: Json) -> Json:
    return dict((holder.get("schema") or {}).get("properties") or {})


def _kind(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    kinds = schema.get("format") or schema.get("type") or "any"
    return kinds if isinstance(kinds, str) else " or ".join(kind for kind in kinds if kind != "null")


def _selected(stream: Json, selected: bool, fetch: Fetch[SingerTable]) -> Json:
    """Says it in both the present way (metadata) and the older one (in the schema)."""
    table = fetch.table
    metadata = {tuple(item["breadcrumb"]): dict(item["metadata"]) for item in stream.get("metadata") or []}
    own = metadata.setdefault((), {})
    own["selected"] = selected
    if selected:
        for column in _properties(stream):
            metadata.setdefault(("properties", column), {})["selected"] = table.wants(column)
            if not table.wants(column):
                fetch.left_out.add(column)
        # Taps of databases wait to be told how to replicate.
        if not (
            own.get("forced-replication-method") or own.get("replication-method") or stream.get("replication_method")
        ):
            own["replication-method"] = "INCREMENTAL" if table.cursor else "FULL_TABLE"
            if table.cursor:
                own["replication-key"] = table.cursor
    entries = [{"breadcrumb": list(breadcrumb), "metadata": values} for breadcrumb, values in metadata.items()]
    return stream | {"metadata": entries, "schema": (stream.get("schema") or {}) | {"selected": selected}}
