import os

import pytest

from tests.support.cluster_chaos import ClusterChaos
from tests.support.inboxes import mail_server

ROUNDS = int(os.environ.get("TIDEMILL_CHAOS_ROUNDS", 1))


@pytest.mark.timeout(400 * ROUNDS)
def test_each_part_of_a_cluster_fails_under_load(cluster):
    with mail_server() as inbox:
        ClusterChaos(cluster, inbox, seed=1).run(ROUNDS)
