"""A private Spark Connect server, from the pyspark package."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.support.programs import find_program, free_port, missing, until

TOKEN = "spark-token-5f47a2"
SETTINGS = {
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.connect.authenticate.token": TOKEN,
    # The rest make small work quick.
    "spark.ui.enabled": "false",
    "spark.log.level": "WARN",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


@contextmanager
def spark_server():
    """Yields its connection string."""
    find_program("java", "default-jdk-headless")
    package = find_spec("pyspark")
    if not package or not (submit := Path(package.origin).parent / "bin" / "spark-submit").exists():
        missing("The whole pyspark package is not installed. Run: pip install pyspark")
    port = free_port()
    settings = SETTINGS | {"spark.connect.grpc.binding.port": port}
    command = ["bash", submit, "--master", "local[2]", *(f"--conf={key}={value}" for key, value in settings.items())]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    env = os.environ | {"SPARK_HOME": str(submit.parents[1]), "SPARK_LOCAL_IP": "127.0.0.1"}
    with (
        tempfile.TemporaryDirectory(prefix="tidemill-test-") as folder,
        (log := Path(folder, "log")).open("w") as output,
        subprocess.Popen(
            command, cwd=folder, env=env | {"SPARK_LOCAL_DIRS": folder}, stdout=output, stderr=output
        ) as server,
    ):

        def listens():
            assert server.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(listens, 180)
            yield f"sc://localhost:{port}/;token={TOKEN}"
        finally:
            server.kill()
