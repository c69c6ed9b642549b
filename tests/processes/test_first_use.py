"""tffs imports itself and its plugins on first use, which other threads and forks must not be able to wedge."""

import pytest

from tests.processes.children import run

# The thread stops just before `module` runs, with its import lock held, until the main thread is about to fork.
FORK_DURING_IMPORT = """
    import os, signal, sys, threading, time, warnings
    warnings.filterwarnings("ignore", ".*multi-threaded")
    import tffs
    module, call = sys.argv[1:]
    inside, forking = threading.Event(), threading.Event()

    def pause(frame, event, argument):
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == module:
            sys.settrace(None)
            inside.set()
            forking.wait()
            time.sleep(0.05)

    def first_use():
        sys.settrace(pause)
        try:
            eval(call)
        finally:
            inside.set()

    thread = threading.Thread(target=first_use)
    thread.start()
    inside.wait()
    forking.set()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        print(bool(eval(call)), flush=True)
        os._exit(0)
    thread.join()
    assert module in sys.modules
    sys.exit(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize("module", ["tffs._base.setup", "tffs_ram"])
def test_fork_while_another_thread_imports(module):
    assert run(FORK_DURING_IMPORT, module, "tffs.write_text('ram://a', 'text')") == "True"


def test_fork_while_another_thread_loads_a_plugin_that_logs(tmp_path):
    plugin = tmp_path / "chatty.py"
    plugin.write_text(
        "import logging, tffs_ram\n"
        "logging.getLogger('chatty')\n"
        "def tffs_plugin(): return {'chatty': tffs_ram.RamDriver}\n"
    )
    call = f"sys.path.append({str(tmp_path)!r}) or tffs.load_plugin('chatty') and tffs.write_text('chatty://a', 'text')"

    assert run(FORK_DURING_IMPORT, "chatty", call) == "True"


def test_two_threads_begin_by_different_doors():
    """One thread imports a module of tffs by name, as unpickling does, while another looks a function up."""
    source = """
        import sys, threading, time, tffs
        inside = threading.Event()

        def pause(frame, event, argument):
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "tffs._api":
                sys.settrace(None)
                inside.set()
                time.sleep(0.1)

        def by_name():
            sys.settrace(pause)
            import tffs._api

        threading.Thread(target=by_name).start()
        inside.wait()
        print(tffs.exists("ram://a"))
    """
    assert run(source) == "False"


def test_every_import_on_use_makes_a_fork_wait(server, oauth, metadata_server, tls, monkeypatch):
    source = """
        import gzip, os, sys, tffs
        from tffs._base.setup import setup_lock
        url, endpoint, key = sys.argv[1:]
        unguarded = set()

        def watch(event, arguments):
            if event == "import" and not setup_lock._is_owned():
                unguarded.add(arguments[0])

        sys.addaudithook(watch)
        tffs.configure("gs", endpoint=endpoint)
        for name in "abc":
            with tffs.open(f"{url}d/{name}", "a") as file:
                file.write("text")
        tffs.rename(f"{url}d", f"{url}e")
        tffs.read_text(tffs.glob(f"{url}**/a")[0])
        tffs.rmtree(f"{url}e")
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = key
        tffs.filesystem("gs", timeout=19).signed_url(f"{url}a")
        print(sorted(unguarded & sys.modules.keys()))
    """
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)

    assert run(source, server.url(), tls.endpoint, oauth.service_account_file()) == "[]"
