import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.tls import Authority
from tests.support.wire import Listener
from tests.transport.rig import driver_for


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(params=["plain", "tls"])
def secure(request, authority, monkeypatch):
    """The server's TLS context, or None."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority.ca_file)
    return authority.context if request.param == "tls" else None


@pytest.fixture
def serve(transport, secure):
    """`serve(handle)` gives a driver whose server calls `handle(request, connection)`."""
    with contextlib.ExitStack() as stack:
        yield lambda handle, **more: driver_for(stack.enter_context(Listener(handle, tls=secure)).endpoint, **more)


@pytest.fixture
def over():
    """Set when the test ends."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(64)
    yield pool.submit
    pool.shutdown(wait=False)
