"""A private MariaDB server."""

import subprocess
from contextlib import contextmanager

import pymysql

from tests.support.programs import find_program, free_port, server_folder, until


@contextmanager
def mariadb_server():
    """Yields its port. `root` has no password."""
    install, server = (find_program(name, "mariadb-server") for name in ("mariadb-install-db", "mariadbd"))
    port = free_port()
    with server_folder() as (folder, owner):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **owner}
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        subprocess.run([install, *options, "--auth-root-authentication-method=normal"], check=True, **quiet)
        listen = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        with subprocess.Popen([server, *options, *listen, "--character-set-server=utf8mb4"], **quiet) as process:
            try:
                until(lambda: _answers(port))
                yield port
            finally:
                process.kill()


def connect(port, **options):
    return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True, **options)


def _answers(port):
    try:
        connect(port).close()
    except pymysql.OperationalError:
        return False
    return True
