"""Measures rows: sets each one up, and runs its clients in turn, each run in a fresh process."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import CHECKOUT
from benchmarks.clients import LIBRARIES, OURS
from benchmarks.content import WrongResultError
from benchmarks.datasets import Dataset
from benchmarks.rows import Flow, Row
from benchmarks.store import Store

Run = dict[str, Any]
"""The figures of one run, or its `failure`."""

_USUAL_RUNS = 3
_ENOUGH_SECONDS = 6
_HOPELESS = 1.5
_PATIENCE = 1.0
_SET_UP_SECONDS = 120


@dataclass(frozen=True)
class Options:
    runs: int | None = None
    """None repeats a run only while the client has spent little time on the row."""
    clients: list[str] | None = None
    thorough: bool = False
    """Repeat every peer, and stop none before five times the row's time limit."""
    wrap: tuple[str, ...] = ()
    """A command that runs the worker of tffs."""
    baseline: Path | None = None
    """Another checkout of tffs."""


class Runner:
    """Leaving it as a context manager removes all that it put in the store and on disk."""

    def __init__(self, store: Store, options: Options) -> None:
        self._store = store
        self._options = options
        self._places: dict[str, str] = {}
        self._cleanup = ExitStack()
        self._scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tffs-bench-")))
        self._local = self._scratch / "local"

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def measure(self, row: Row) -> dict[str, list[Run]]:
        """Return the runs of each client. A client's first failure is its last run."""
        clients = self._options.clients or [*row.peers, "tffs"]
        if self._options.baseline:
            clients = [*clients, "baseline"]
        runs: dict[str, list[Run]] = {name: [] for name in clients}
        with self._local_copy(row):
            while due := self._due(row, runs):
                for client in due:
                    runs[client].append(self._run(row, client, self._time_limit(row, client, runs)))
        return runs

    def _due(self, row: Row, runs: dict[str, list[Run]]) -> list[str]:
        """The clients of the next round. After the first, those are tffs and the peers that it has to beat."""
        repeated = runs if self._options.thorough else (*OURS, row.ratio_to, next(iter(_peer_times(runs)), None))
        return [client for client, done in runs.items() if not done or (client in repeated and self._needs_more(done))]

    def _needs_more(self, done: list[Run]) -> bool:
        if "failure" in done[-1] or len(done) >= (self._options.runs or _USUAL_RUNS):
            return False
        return (
            bool(self._options.runs or self._options.thorough) or sum(run["seconds"] for run in done) < _ENOUGH_SECONDS
        )

    def _time_limit(self, row: Row, client: str, runs: dict[str, list[Run]]) -> float:
        if self._options.thorough or self._options.clients or runs[client] or client in (*OURS, row.ratio_to):
            return 5 * row.time_limit
        hopeless = [max(_PATIENCE, _HOPELESS * seconds) for seconds in _peer_times(runs).values()]
        return round(min([row.time_limit, *hopeless]), 1)

    def _run(self, row: Row, client: str, limit: float) -> Run:
        server = None if row.flow is Flow.LOCAL else self._store.server
        with self._place(row) as place:
            if row.workload is None:
                self._work(row, client, place, limit)  # Leaves the bytecode compiled.
            if server:
                server.set_link(row.link)
            run = self._work(row, client, place, limit)
            began = run.pop("began", None)
            if server:
                run |= server.traffic(since=began) if began else {}
                server.set_link(None)
            if row.flow is Flow.READ:
                shutil.rmtree(self._local, ignore_errors=True)
            if "failure" not in run and row.flow in (Flow.WRITE, Flow.UPLOAD, Flow.DELETE):
                try:
                    self._store.check(place, None if row.flow is Flow.DELETE else row.dataset)
                except WrongResultError as error:
                    return {"failure": str(error)}
            return run

    def _work(self, row: Row, client: str, place: str, limit: float) -> Run:
        output = self._scratch / "run.json"
        output.unlink(missing_ok=True)
        cold_import = "" if row.workload else LIBRARIES[client].module
        command = [*(self._options.wrap if client == "tffs" else ()), sys.executable, "-m", "benchmarks.worker"]
        command += [str(output), str(limit), row.name, client, place, str(self._local), cold_import]
        command.append(str(self._options.baseline) if client == "baseline" else CHECKOUT)
        chatter = None if client in OURS or self._options.clients else subprocess.DEVNULL
        with subprocess.Popen(
            command,
            cwd=CHECKOUT,
            env=self._environment(row),
            stdin=subprocess.DEVNULL,
            stdout=chatter,
            stderr=chatter,
            process_group=0,
        ) as worker:
            try:
                status = worker.wait(limit + _SET_UP_SECONDS)
            except subprocess.TimeoutExpired:
                return {"failure": "hung outside the timed part"}
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)
        if status == -signal.SIGALRM:
            return {"failure": f"stopped after {limit:g} s", "stopped_after": limit}
        return json.loads(output.read_text()) if output.exists() else {"failure": f"exited with status {status}"}

    def _environment(self, row: Row) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        environment.pop("STORAGE_EMULATOR_HOST", None)
        if endpoint := self._store.endpoint:
            environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
            environment |= {"STORAGE_EMULATOR_HOST": endpoint, "NO_GCE_CHECK": "true"}
        if self._store.server:
            environment |= self._store.server.environment
        return environment | {name: value.format(local=self._local) for name, value in row.environment.items()}

    @contextmanager
    def _place(self, row: Row) -> Iterator[str]:
        if row.flow is Flow.LOCAL:
            yield ""
        elif row.flow is Flow.READ:
            if row.dataset.name not in self._places:
                self._places[row.dataset.name] = self._cleanup.enter_context(self._store.place(row.dataset))
            yield self._places[row.dataset.name]
        else:
            with self._store.place(row.dataset if row.flow is Flow.DELETE else None) as place:
                yield place

    @contextmanager
    def _local_copy(self, row: Row) -> Iterator[None]:
        if row.flow in (Flow.UPLOAD, Flow.LOCAL):
            _write_to_disk(row.dataset, self._local)
        yield
        shutil.rmtree(self._local, ignore_errors=True)


def _write_to_disk(dataset: Dataset, directory: Path) -> None:
    for blob in dataset.blobs():
        path = directory / blob.name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(blob.pieces())


def _peer_times(runs: dict[str, list[Run]]) -> dict[str, float]:
    """The median time of each peer that works, fastest first."""
    times = {
        client: statistics.median(run["seconds"] for run in done)
        for client, done in runs.items()
        if client not in OURS and done and "failure" not in done[-1]
    }
    return dict(sorted(times.items(), key=lambda item: item[1]))
