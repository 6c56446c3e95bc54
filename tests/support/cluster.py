"""A cluster on loopback. Each host has a project folder of its own, so they share only what a real one would."""

import os
import signal
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import psycopg

from tests.support.programs import new_database, postgres_program, redis_program, until
from tests.support.project import Project
from tests.support.storage import s3_server

WAREHOUSE = 'warehouse: {kind: postgres, url: "${WAREHOUSE_URL}"}'


@contextmanager
def services(*postgres_settings):
    with postgres_program(*postgres_settings) as postgres, redis_program() as redis, s3_server() as s3:
        yield postgres, redis, s3


class Host(Project):
    def work(self, *options, slots=4):
        self.env["TIDEMILL_WORKERS"] = str(slots)
        self._log = self.folder.with_name(f"{self.folder.name}.log")
        with self._log.open("a") as log:
            before = self.log.count("Ctrl-C stops it")
            self.server = self.start("worker", *options, stdout=log, stderr=log)
        until(lambda: self.log.count("Ctrl-C stops it") > before or self.server.poll() is not None)
        assert self.server.poll() is None, self.log
        return self

    def signal_all(self, number):
        """As happens to a whole machine."""
        for process in self.processes():
            with suppress(psutil.Error):
                process.send_signal(number)

    @contextmanager
    def frozen(self):
        self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_all(signal.SIGCONT)


class Cluster(ExitStack):
    def __init__(self, folder, postgres, redis, s3):
        super().__init__()
        self.folder, self.postgres, self.redis = folder, postgres, redis
        self.database, self.warehouse = new_database(postgres.url), new_database(postgres.url)
        self.environment = s3.bucket().environment | {
            "TIDEMILL_BROKER_URL": redis.url,
            "TIDEMILL_SECRET_KEY": "the same for every host of this cluster",
            "WAREHOUSE_URL": self.warehouse,
        }
        self.files, self.hosts, self._token = {}, {}, None

    def write(self, name, text):
        """On every host, and on those to come."""
        self.files[name] = text
        for host in self.hosts.values():
            host.write(name, text)

    def host(self, name):
        if name not in self.hosts:
            (self.folder / name).mkdir()
            host = self.hosts[name] = self.enter_context(closing(Host(self.folder / name, self.database)))
            host.env |= self.environment
            # One owner, whose token every host honours.
            host._clients = next(iter(self.hosts.values()))._clients
            for file, text in self.files.items():
                os.utime(host.write(file, text), (1e9, 1e9))
        return self.hosts[name]

    def state(self, sql, *parameters):
        return Project(self.folder, self.database).state(sql, *parameters)

    def leader(self):
        """None while nobody leads."""
        leading = self.state("select folder from store_host where leads and seen > now() - interval '2 seconds'")
        return next((host for host in self.hosts.values() if (str(host.folder),) in leading), None)

    @staticmethod
    def query(url, sql):
        with psycopg.connect(url, autocommit=True) as db:
            return cursor.fetchall() if (cursor := db.execute(sql)).description else []
