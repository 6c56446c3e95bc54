"""Transactions take turns, JSON keeps the order of its keys, and any text can be stored."""

import json
from typing import Any

from django.db import DatabaseError
from django.db.backends.postgresql import base, operations
from psycopg.types.string import StrDumperUnknown, TextLoader

# Advisory locks are told apart by number alone. This is "tidemill" in ASCII.
WRITE_LOCK = 0x746964656D696C6C
SESSION = {
    "lock_timeout": "30s",
    # Or a process that froze, or lost its network, inside a transaction would keep everyone else waiting.
    "idle_in_transaction_session_timeout": "5s",
    # The queries are short, and compiling one takes longer than running it.
    "jit": "off",
    # Under a stricter one, a heartbeat or a claim fails whenever another has touched its row.
    "default_transaction_isolation": "read committed",
}
# Or a crash could undo the record of a step that has started, and its slot would fire again.
DURABLE = "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
# The idle timeout misses a session that froze amid a batch of statements, since that counts as active.
END_FROZEN_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state = 'active' AND query_start < now() - interval '{SESSION["idle_in_transaction_session_timeout"]}'
      AND locktype = 'advisory' AND granted AND (classid::int8 << 32 | objid::int8) = {WRITE_LOCK}"""


class _Text(StrDumperUnknown):
    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


class DatabaseOperations(operations.DatabaseOperations):
    def adapt_json_value(self, value: Any, encoder: Any) -> Any:
        return json.dumps(value, cls=encoder)


class DatabaseWrapper(base.DatabaseWrapper):
    # jsonb would sort the keys, and with them a job's steps and a sync's tables.
    data_types = base.DatabaseWrapper.data_types | {"JSONField": "json"}
    ops_class = DatabaseOperations

    def get_new_connection(self, conn_params: Any) -> Any:
        link = super().get_new_connection(conn_params)
        link.adapters.register_dumper(str, _Text)
        link.adapters.register_loader("json", TextLoader)
        link.autocommit = True
        link.execute("; ".join([*(f"SET {name} = '{value}'" for name, value in SESSION.items()), DURABLE]))
        return link

    def _start_transaction_under_autocommit(self) -> None:
        """As SQLite's BEGIN IMMEDIATE: what a transaction has read stays true until it commits."""
        try:
            with self.cursor() as cursor:
                cursor.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITE_LOCK})")
        except DatabaseError:
            self.close()
            raise
