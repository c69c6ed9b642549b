import secrets
import sys

import pytest

import tffs
from tests.endurance.stores import REMOTE, Store, plain_plugin
from tests.faults.helpers import configure


@pytest.fixture(autouse=True)
def _small_and_impatient(_fresh_process, monkeypatch):
    configure()
    monkeypatch.setattr("tffs._base.pool._GRACE_SECONDS", 0.05)


@pytest.fixture(params=[*REMOTE, "ram", "local"])
def store(request, monkeypatch, tmp_path):
    monkeypatch.setattr("tffs_ram._memories", {})
    if request.param == "local":
        made = Store(str(tmp_path / "root"))
        tffs.mkdir(made.root)
    elif request.param == "ram":
        made = Store(f"ram://{secrets.token_hex(6)}")
    elif request.param == "plugin":
        made = Store("plain://bucket/root", plugin=plain_plugin())
        monkeypatch.setattr("tffs._base.registry._drivers", dict(tffs._base.registry._drivers))
        tffs.register("plain", made.plugin, replace=True)
    else:
        if request.param == "curl" and sys.platform != "linux":
            pytest.skip("libcurl is used only on Linux")
        monkeypatch.setenv("TFFS_TRANSPORT", request.param)
        server = request.getfixturevalue("server")
        made = Store(server.url("root"), server=server)
    yield made
    made.recover()
