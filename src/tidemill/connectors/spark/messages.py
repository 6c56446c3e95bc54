"""The few messages of Spark Connect that Tidemill uses, by the protocol's names and field numbers.

pyspark's client needs pandas, and once that is installed PyArrow loads it in every process, which slows all steps.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "/spark.connect.SparkConnectService"
INTERRUPT_ONE = 3
SESSION = {"session_id": (1, "string"), "user_context": (2, "UserContext")}
# With it, the server refuses a request for a session that it has lost, where it would start a blank one.
SEEN = {"client_observed_server_side_session_id": (8, "string")}
FIELDS = {
    "UserContext": {"user_id": (1, "string")},
    "ExecutePlanRequest": SESSION
    | SEEN
    | {"plan": (3, "Plan"), "client_type": (4, "string"), "operation_id": (6, "string")},
    "Plan": {"root": (1, "Relation"), "command": (2, "Command")},
    "Relation": {"sql": (10, "SQL"), "local_relation": (11, "LocalRelation")},
    "SQL": {"query": (1, "string")},
    "LocalRelation": {"data": (1, "bytes")},
    "Command": {"create_dataframe_view": (3, "CreateView"), "sql_command": (5, "SqlCommand")},
    "SqlCommand": {"input": (6, "Relation")},
    "CreateView": {"input": (1, "Relation"), "name": (2, "string"), "replace": (4, "bool")},
    "ExecutePlanResponse": {"arrow_batch": (2, "ArrowBatch"), "sql_command_result": (5, "SqlCommandResult")},
    "SqlCommandResult": {"relation": (1, "Relation")},
    "ArrowBatch": {"data": (2, "bytes")},
    "ConfigRequest": SESSION | {"operation": (3, "Operation")},
    "Operation": {"set": (1, "Set")},
    "Set": {"pairs": (1, "KeyValue[]")},
    "KeyValue": {"key": (1, "string"), "value": (2, "string")},
    "ConfigResponse": {"server_side_session_id": (4, "string")},
    "InterruptRequest": SESSION | {"interrupt_type": (4, "int32"), "operation_id": (6, "string")},
    "InterruptResponse": {},
    "ReleaseSessionRequest": SESSION,
    "ReleaseSessionResponse": {},
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="connect.proto")
    for name, fields in FIELDS.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type_name = kind.removesuffix("[]")
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


MESSAGES = _classes()
