"""Refuses a cluster that cannot work, before it has done any harm."""

import socket

from tidemill import cluster
from tidemill.core.errors import BadInput
from tidemill.home import Home
from tidemill.spec.connections.base import WAREHOUSE
from tidemill.steps.sharing import share_files
from tidemill.storage import storage_of
from tidemill.store.hosts import live_hosts, require_same_key
from tidemill.store.marking import require_own
from tidemill.store.models import Connection

EMBEDDED = (
    "Other hosts cannot reach the embedded warehouse. Give the workspace a connection named warehouse, "
    'as in warehouse: {kind: postgres, url: "${WAREHOUSE_URL}"}.'
)
APART = "Hosts must see the same extracts, reports and logs. Set TIDEMILL_STORAGE_URL on each."


def check_setup(home: Home) -> None:
    storage = storage_of(home)
    storage.check()
    require_same_key()
    require_own(storage)
    share_files(home)
    others = [host for host in live_hosts() if (host.machine, host.folder) != (socket.gethostname(), str(home.project))]
    if not (others or cluster.broker_url()):
        return
    embedded = Connection.objects.filter(name=WAREHOUSE, kind="embedded", workspace__from_files=True).exists()
    apart = others and not (storage.shared and all(host.shares_files for host in others))
    if fixes := [fix for fix, needed in {EMBEDDED: embedded, APART: apart}.items() if needed]:
        why = f"it also runs in {others[0].folder} on {others[0].machine}" if others else f"{cluster.BROKER} is set"
        raise BadInput("\n".join([f"Tidemill cannot work as it is set up, since {why}.", *fixes]))
