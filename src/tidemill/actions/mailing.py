"""Mail about someone's account."""

import secrets

from tidemill.connectors.outboxes import Message
from tidemill.core.errors import Conflict
from tidemill.store.models import Connection
from tidemill.store.runtime import runtime_of


def account_mailer() -> Connection | None:
    """Only one that the operator defined: whoever runs the mail server can read the links that pass through it."""
    mailers = Connection.objects.filter(workspace__from_files=True, kind="smtp", guarded=False)
    return mailers.select_related("workspace").order_by("id").first()


def require_mailer() -> Connection:
    if (mailer := account_mailer()) is None:
        raise Conflict("This instance sends no mail. The operator can add a connection of kind smtp to its files.")
    return mailer


def send_mail(mailer: Connection, address: str, subject: str, text: str) -> None:
    with (runtime := runtime_of(mailer.workspace)).masking():
        runtime.connect(mailer.name, "outbox").send(Message(secrets.token_hex(16), subject, text, {}), address)
