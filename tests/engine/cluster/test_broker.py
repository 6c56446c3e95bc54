import socket

import pytest
import redis
import trustme

from tests.support.programs import Program, find_program, free_port, redis_program, until
from tidemill.core.errors import Unreachable
from tidemill.engine.cluster import broker


def test_a_broker_s_certificate_must_be_trusted(tmp_path):
    authority, port, pem = trustme.CA(), free_port(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    command = [find_program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", ""]
    command += ["--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"]

    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Program(url := f"rediss://127.0.0.1:{port}/0", command, is_ready).running():
        with pytest.raises(Unreachable, match="certificate verify failed"):
            broker.check(url)
        broker.check(f"{url}?ssl_ca_certs={tmp_path / 'ca.pem'}")


def test_the_settings_of_another_celery_app_on_the_host_do_not_count(monkeypatch):
    with redis_program() as server, redis.Redis.from_url(server.url) as ours:
        for name in ("BROKER_URL", "BROKER_WRITE_URL", "BROKER_READ_URL"):
            monkeypatch.setenv(f"CELERY_{name}", server.url.replace("/0", "/1"))
        monkeypatch.setenv("CELERY_RESULT_BACKEND", "django-db")
        broker.Publisher(server.url).publish(1, "default")
        until(lambda: ours.llen("tidemill.default"), seconds=10)
        assert list(ours.info("keyspace")) == ["db0"]
