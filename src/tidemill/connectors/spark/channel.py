"""What a Spark connection string says about reaching its server."""

import grpc

from tidemill.connectors.addresses import is_loopback, resolve
from tidemill.spec.connections.databases import Spark

# All other options are sent as headers, such as Databricks's x-databricks-cluster-id.
NOT_HEADERS = ("token", "use_ssl", "user_id", "user_agent", "session_id", "grpc_max_message_size")
OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.max_send_message_length": -1,
    # Spark repeats an error, with its stack, in the trailers.
    "grpc.max_metadata_size": 2**24,
    # Notices a server that has gone silently. It would take more frequent pings for abuse.
    "grpc.keepalive_time_ms": 6 * 60_000,
    # A shared one would go on refusing for a while after the server is back.
    "grpc.use_local_subchannel_pool": 1,
}


def open_channel(name: str, definition: Spark, guarded: bool) -> grpc.Channel:
    host, port = definition.server
    target, options = _address(host, port), dict[str, object](OPTIONS)
    if guarded:  # gRPC opens its own sockets
        options |= {"grpc.default_authority": target, "grpc.enable_http_proxy": 0}
        target = _address(resolve(name, host)[0], port)
    # A token leaves this machine only under TLS.
    remote_token = "token" in definition.options and not is_loopback(host)
    if remote_token or definition.options.get("use_ssl", "").lower() == "true":
        return grpc.secure_channel(f"dns:///{target}", grpc.ssl_channel_credentials(), list(options.items()))
    return grpc.insecure_channel(f"dns:///{target}", list(options.items()))


def headers(definition: Spark) -> tuple[tuple[str, str], ...]:
    options = definition.options
    signed = {"authorization": f"Bearer {options['token']}"} if "token" in options else {}
    return tuple(({key: value for key, value in options.items() if key not in NOT_HEADERS} | signed).items())


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
