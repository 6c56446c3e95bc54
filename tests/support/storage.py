"""An S3-compatible server on loopback, for tests of shared storage."""

import logging
import threading
import uuid
from contextlib import contextmanager

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.support.programs import free_port
from tidemill.storage.base import MARK

ACCESS_KEY, SECRET_KEY, REGION = "storage-user", "not/a+real-key", "us-east-1"


class S3Server:
    """Its objects outlast `stop` and `start`, which make an outage."""

    def __init__(self):
        self.port = free_port()
        # Each as a method and a path.
        self.requests = []
        self._app, self._refused = DomainDispatcherApplication(create_backend_app), None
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
        self._server = make_server("127.0.0.1", self.port, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def refusing(self, refused):
        """`refused` takes a request's method and query."""
        self._refused = refused
        try:
            yield
        finally:
            self._refused = None

    def bucket(self):
        return Bucket(self)

    def _answer(self, request, respond):
        self.requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        if self._refused and self._refused(request["REQUEST_METHOD"], request["QUERY_STRING"]):
            respond("403 Forbidden", [])
            return [b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"]
        return self._app(request, respond)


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
        return [key for key in keys if key not in ("", MARK) and not key.endswith("/")]


@contextmanager
def s3_server():
    server = S3Server()
    server.start()
    try:
        yield server
    finally:
        server.stop()
