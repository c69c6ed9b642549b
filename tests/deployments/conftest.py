import contextlib

import pytest

import tffs


@pytest.fixture
def cloud(server, oauth, monkeypatch):
    """`server` as a real deployment: it wants a token, and tffs does not know it for an emulator."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "")
    monkeypatch.setattr("google.auth._exponential_backoff.ExponentialBackoff._calculate_jitter", lambda self: 0)
    tffs.configure(retry_delay=0.001, chunk_size=256 << 10)
    tffs.configure("gs", endpoint=server.endpoint)
    server.put("private", b"private")
    server.put("public", b"public")
    server.rules.public.add("public")
    return server


@pytest.fixture
def key(oauth, monkeypatch):
    """A service account's key, where Google's default chain finds it."""
    path = oauth.service_account_file()
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
    return path


@pytest.fixture
def witness(server):
    """The test's bucket as google-cloud-storage sees it, to compare what the two clients send."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    with contextlib.closing(storage.Client(project="tffs", credentials=AnonymousCredentials())) as client:
        yield client.bucket(server.bucket)
