"""An S3-compatible server on loopback, for tests of shared storage."""

import logging
import uuid
from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer

from tests.support.programs import free_port

ACCESS_KEY, SECRET_KEY, REGION = "storage-user", "not/a+real-key", "us-east-1"


class S3Server:
    """Its objects outlast `stop` and `start`, which make an outage."""

    def __init__(self):
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def start(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._server.start()

    def stop(self):
        self._server.stop()

    @contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def bucket(self):
        return Bucket(self)


class Bucket:
    """A new, empty one. A process uses it when it is given `environment`."""

    def __init__(self, server):
        self.server, self.name = server, f"test-{uuid.uuid4().hex}"
        server.client.create_bucket(Bucket=self.name)
        self.environment = {
            "TIDEMILL_STORAGE_URL": f"s3://{self.name}/mill",
            "AWS_ENDPOINT_URL": server.endpoint,
            "AWS_ENDPOINT_URL_S3": server.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def files(self, under=""):
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=f"mill/{under}")
        keys = [found["Key"].removeprefix("mill/") for page in pages for found in page.get("Contents", [])]
        return [key for key in keys if key and not key.endswith("/")]


@contextmanager
def s3_server():
    server = S3Server()
    server.start()
    try:
        yield server
    finally:
        server.stop()
