"""Finding, checking and loading plugins, with real entry points."""

import importlib
import secrets
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tffs
from tffs import errors
from tffs._base import registry
from tffs.plugin import Driver
from tffs_ram import RamDriver

GOOD = "from tffs_ram import RamDriver\nclass Mine(RamDriver): pass\n"
OFFER = "def tffs_plugin(): return {'mine': Mine}\n"
BARE = "from tffs.plugin import Driver\nclass Mine(Driver):\n    api_version = 1\n"
READER = BARE + "    stat = read = list = print\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a distribution whose one module serves `mine://`, and give the module's name."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(source, *, name="acme-store", scheme="mine"):
        module = f"acme_{secrets.token_hex(4)}"
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{name.replace('-', '_')}-2.5.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.5\n")
        (info / "entry_points.txt").write_text(f"[tffs.filesystems]\n{scheme} = {module}:Mine\n")
        importlib.invalidate_caches()
        registry.claims.cache_clear()
        return module

    return install


def works(scheme):
    url = f"{scheme}://{secrets.token_hex(4)}"
    tffs.write_bytes(url, b"x")
    return tffs.read_bytes(url) == b"x"


def test_plugin_is_imported_at_the_first_use_of_its_scheme(install):
    module = install(GOOD, scheme="Mine")
    assert "mine" in tffs.schemes()
    assert works("ram")
    assert module not in sys.modules
    assert works("MINE")
    assert module in sys.modules


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import acme_sdk", "cannot be imported.*acme_sdk.*Reinstall"),
        ("Other = 1", "cannot be imported.*Mine"),
        ("class Mine: api_version = 2", "not a subclass of tffs.plugin.Driver"),
        (BARE.replace("api_version = 1", "pass"), "api_version is None.*api_version = 1"),
        (BARE.replace("= 1", "= '1'"), "api_version is '1'"),
        (BARE.replace("= 1", "= 2"), "needs driver API 2.*provides 1.*Upgrade tffs"),
        (BARE + "    stat = print", "lacks read, list"),
        (READER + "    create = print", "lacks delete"),
        (READER + "    create = delete = print\n    directories = True", "lacks mkdir, rmdir"),
    ],
)
def test_each_check_names_the_distribution_and_the_cause(install, source, words):
    install(source)
    for _ in range(2):
        with pytest.raises(errors.PluginError, match=f"mine://a.*acme-store 2.5.*{words}"):
            tffs.exists("mine://a")
    assert works("ram")


def test_broken_plugin_leaves_gs_alone_and_is_no_unknown_scheme(install, server):
    install("import acme_sdk")
    server.put("a", b"x")
    with pytest.raises(errors.PluginError) as broken:
        tffs.exists("mine://a")
    with pytest.raises(errors.UnimplementedError, match=r"unknown scheme.*mine"):
        tffs.exists("yours://a")

    assert isinstance(broken.value.__cause__, ModuleNotFoundError)
    assert tffs.read_bytes(server.url("a")) == b"x"


def test_two_claims_import_neither_until_register_settles_them(install):
    modules = {install(GOOD), install(GOOD, name="rival-store")}
    with pytest.raises(errors.PluginError, match=r"acme-store 2.5.*rival-store 2.5.*replace=True"):
        tffs.exists("mine://a")
    assert not modules & sys.modules.keys()

    tffs.register("mine", RamDriver, replace=True)
    assert works("mine")


def test_plugin_wins_over_fsspec(install):
    module = install(GOOD, scheme="ftp")
    assert works("ftp")
    assert module in sys.modules


def test_two_threads_load_a_plugin_and_build_its_driver_once(install, monkeypatch):
    events, arrived = [], threading.Semaphore(0)
    monkeypatch.setattr(Driver, "shared", (events, arrived), raising=False)
    install(
        "from tffs_ram import RamDriver\n"
        "events, arrived = RamDriver.shared\n"
        "events.append('import')\n"
        "assert arrived.acquire(timeout=30) and arrived.acquire(timeout=30)\n"
        "class Mine(RamDriver):\n"
        "    def __init__(self, context):\n"
        "        events.append('build')\n"
        "        super().__init__(context)\n"
    )
    exists = tffs.exists

    def use(_):
        arrived.release()
        return exists("mine://a")

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(use, range(2))) == [False, False]
    assert events == ["import", "build"]


def test_register_keeps_the_first_unless_told_to_replace():
    class Other(RamDriver):
        def stat(self, path):
            raise PermissionError("the other one")

    tffs.register("Mine://", RamDriver)
    tffs.register("mine", RamDriver)
    for scheme in "mine", "gs":
        with pytest.raises(errors.PluginError, match=r"already served.*replace=True"):
            tffs.register(scheme, Other)
    assert works("mine")

    tffs.register("mine", Other, replace=True)
    with pytest.raises(errors.PermissionDeniedError, match="the other one"):
        tffs.stat("mine://a")


def test_refused_replacement_leaves_the_scheme_working():
    with pytest.raises(errors.PluginError, match="not a subclass"):
        tffs.register("ram", dict, replace=True)
    assert works("ram")


@pytest.mark.parametrize("scheme", ["", "c", "my_store", "1st", None])
def test_register_refuses_what_is_no_scheme(scheme):
    with pytest.raises(errors.InvalidArgumentError, match="not a scheme"):
        tffs.register(scheme, RamDriver)


def test_unknown_setting_is_refused_with_the_known_ones():
    with pytest.raises(errors.InvalidArgumentError, match=r"no setting 'endpont'.*endpoint"):
        tffs.filesystem("gs", endpont="x")


@pytest.mark.parametrize("form", ["file", "path object", "folder", "name", "module"])
def test_load_plugin_takes_what_is_not_installed(tmp_path, monkeypatch, form):
    name = f"loose_{secrets.token_hex(4)}"
    if form == "folder":
        plugin = tmp_path / name
        plugin.mkdir()
        (plugin / "driver.py").write_text(GOOD)
        (plugin / "__init__.py").write_text("from .driver import Mine\n" + OFFER)
    else:
        plugin = tmp_path / f"{name}.py"
        plugin.write_text(GOOD + OFFER)
    if form in ("name", "module"):
        monkeypatch.syspath_prepend(tmp_path)
        plugin = name if form == "name" else importlib.import_module(name)

    for _ in range(2):
        assert tffs.load_plugin(str(plugin) if form == "file" else plugin) == ["mine"]
    assert works("mine")


@pytest.mark.parametrize("source", [None, "1 / 0", GOOD, "def tffs_plugin(): return 1"])
def test_load_plugin_names_a_bad_file_and_takes_it_once_mended(tmp_path, source):
    plugin = tmp_path / "plugin.py"
    if source is not None:
        plugin.write_text(source)
    with pytest.raises(errors.PluginError, match=r"plugin\.py.*tffs_plugin\(\)"):
        tffs.load_plugin(plugin)

    plugin.write_text(GOOD + OFFER)
    assert tffs.load_plugin(plugin) == ["mine"]


def test_load_plugin_registers_the_rest_when_one_scheme_fails(tmp_path):
    (tmp_path / "plugin.py").write_text(GOOD + "def tffs_plugin(): return {'gs': Mine, 'mine': Mine}")
    with pytest.raises(errors.PluginError, match="gs:// is already served"):
        tffs.load_plugin(tmp_path / "plugin.py")
    assert works("mine")
