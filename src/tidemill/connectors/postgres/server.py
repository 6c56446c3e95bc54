"""How a source and a warehouse reach the server, and what they make of its failures."""

from tidemill.core.errors import TidemillError, Unreachable

# The user's own options come later in the URL, and so prevail.
PATIENCE = "connect_timeout=10&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&application_name=tidemill"
# A server refuses the check where its system cannot make it, as on Windows.
POSSIBLE = """current_setting(name, true) is not null
    and (name != 'client_connection_check_interval' or version() like '%linux%')"""
LOST = (
    *("Connection refused", "timeout expired", "timed out", "could not translate host", "No route", "unreachable"),
    *("server closed the connection", "terminating connection", "no connection to the server", "SSL SYSCALL"),
    *("the database system is", "too many clients", "could not receive data", "could not send data"),
    "conflict with recovery",
)


def patient(url: str) -> str:
    address, _, options = url.partition("?")
    return f"{address}?{PATIENCE}&{options}".rstrip("&")


def is_lost(message: str) -> bool:
    return any(sign in message for sign in LOST)


def explain(name: str, message: str) -> TidemillError:
    # The lines after the first quote the statement, which Tidemill wrote.
    cause = message.partition("\n")[0].rpartition("[libpq]")[2].rpartition("ERROR:")[2].rpartition("FATAL:")[2]
    cause = cause.strip(" .").removeprefix("Failed to connect: ")
    if is_lost(message):
        return Unreachable(f"'{name}' did not answer: {cause}. Check that the server is up, and the host and port.")
    fix = "the user, password and database in its url" if "Failed to connect" in message else "the table or query"
    return TidemillError(f"'{name}' refused: {cause}. Check {fix}, and what the user is granted.")
