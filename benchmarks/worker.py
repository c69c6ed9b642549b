"""One run of one row with one client, in a process of its own. The runner starts it and reads the file it writes.

Imports wait until they are needed, because the row that times a library's import must find little loaded.
"""

import os
import sys
import time

from benchmarks.clock import Clock


def _run_warm(row_name: str, client_name: str, place: str, local: str, clock: Clock) -> None:
    from benchmarks import clients, growth, rows, workloads
    from benchmarks.datasets import WARM_UP

    row = (rows.ROWS | growth.ROWS)[row_name]
    job = workloads.Job(clients.connect(client_name), row.dataset, place, local, clock)
    if row.flow is not rows.Flow.LOCAL:
        WARM_UP.check_whole(job.client.read_bytes(job.warm_up_path))
        time.sleep(0.1)  # Some clients look the bucket up in the background.
    row.workload(job)


def _run_cold(module: str, client_name: str, place: str, clock: Clock) -> None:
    with clock:
        began = time.monotonic()
        __import__(module)
        imported = time.monotonic() - began
        from benchmarks.clients import connect

        data = connect(client_name).read_bytes(f"{place}/warm-up")
    from benchmarks.datasets import WARM_UP

    WARM_UP.check_whole(data)
    clock.figures["import_seconds"] = imported


def _describe(error: Exception) -> str:
    import traceback

    from benchmarks.clients.base import UnsupportedError

    if isinstance(error, UnsupportedError):
        return str(error)
    if isinstance(error, NotImplementedError):
        return "the benchmark has no way to run this row with it"
    traceback.print_exc()
    return f"{type(error).__name__}: {error}".splitlines()[0][:160]


def main(
    output: str, limit: str, row_name: str, client_name: str, place: str, local: str, cold_import: str, checkout: str
) -> None:
    sys.path[:0] = [checkout, os.path.join(checkout, "plugins")]
    clock = Clock(float(limit))
    try:
        if cold_import:
            _run_cold(cold_import, client_name, place, clock)
        else:
            _run_warm(row_name, client_name, place, local, clock)
        result: dict[str, object] = {**clock.figures}
    except Exception as error:
        result = {"failure": _describe(error)}
    import json

    with open(output, "w") as file:
        json.dump(result, file)
    if client_name != "tffs":
        os._exit(0)  # Some peers linger at exit. tffs exits normally, so that a profiler can write its file.


if __name__ == "__main__":
    main(*sys.argv[1:])
