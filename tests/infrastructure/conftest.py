import contextlib

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from tests.infrastructure.raw import Raw


@pytest.fixture
def raw(server):
    with contextlib.closing(Raw(server)) as client:
        yield client


@pytest.fixture
def bucket(server):
    """The test's bucket, as Google's client sees it."""
    with contextlib.closing(storage.Client(project="tffs", credentials=AnonymousCredentials())) as client:
        yield client.bucket(server.bucket)
