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

from benchmarks.clients import LIBRARIES
from benchmarks.content import WrongResultError
from benchmarks.datasets import Dataset
from benchmarks.network import processes
from benchmarks.network.processes import RunningLink
from benchmarks.rows import Flow, Row
from benchmarks.store import Store

Run = dict[str, Any]
"""The figures of one run, or its `failure`."""

_HOPELESS = 3
_PATIENCE = 3.0
_SET_UP_SECONDS = 120


@dataclass(frozen=True)
class Options:
    runs: int
    clients: list[str] | None = None
    thorough: bool = False
    """Repeat every peer, and stop none before the row's time limit."""
    wrap: tuple[str, ...] = ()
    """A command that runs the worker of tffs."""
    link: bool = True
    rule_keeping_proxy: bool = True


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
        chosen = self._options.clients
        runs: dict[str, list[Run]] = {name: [] for name in (*row.peers, "tffs") if not chosen or name in chosen}
        with self._local_copy(row):
            while due := self._due(row, runs):
                for client in due:
                    runs[client].append(self._run(row, client, self._time_limit(row, client, runs)))
        return runs

    def _due(self, row: Row, runs: dict[str, list[Run]]) -> list[str]:
        """The clients of the next round. After the first, those are tffs and the peer that it has to beat."""
        repeated = runs if self._options.thorough else ("tffs", row.ratio_to, next(iter(_peer_times(runs)), None))
        return [
            client
            for client, done in runs.items()
            if not done or (client in repeated and len(done) < self._options.runs and "failure" not in done[-1])
        ]

    def _time_limit(self, row: Row, client: str, runs: dict[str, list[Run]]) -> float:
        if self._options.thorough or client in ("tffs", row.ratio_to):
            return 5 * row.time_limit
        hopeless = [max(_PATIENCE, _HOPELESS * seconds) for seconds in _peer_times(runs).values()]
        return round(min([row.time_limit, *hopeless]), 1)

    def _run(self, row: Row, client: str, limit: float) -> Run:
        with self._place(row) as place, self._link(row) as link:
            if row.workload is None:
                self._work(row, client, place, link, limit)  # Leaves the bytecode compiled.
            run = self._work(row, client, place, link, limit)
            if row.flow is Flow.READ:
                shutil.rmtree(self._local, ignore_errors=True)
            if "failure" in run:
                return run
            began = run.pop("began")
            if link:
                run |= link.traffic(since=began)
                composed_at = run.pop("composed_at")
                if row.until_compose:
                    if composed_at is None:
                        return {"failure": "made no compose call"}
                    run["seconds"] = composed_at - began
            if row.flow in (Flow.WRITE, Flow.UPLOAD, Flow.DELETE):
                store = self._store.through(link.upstream) if link else self._store
                try:
                    store.check(place, None if row.flow is Flow.DELETE else row.dataset)
                except WrongResultError as error:
                    return {"failure": str(error)}
            return run

    def _work(self, row: Row, client: str, place: str, link: RunningLink | None, limit: float) -> Run:
        output = self._scratch / "run.json"
        output.unlink(missing_ok=True)
        cold_import = "" if row.workload else LIBRARIES[client].module
        command = [*(self._options.wrap if client == "tffs" else ()), sys.executable, "-m", "benchmarks.worker"]
        command += [str(output), str(limit), row.name, client, place, str(self._local), cold_import]
        chatter = None if client == "tffs" or self._options.clients else subprocess.DEVNULL
        with subprocess.Popen(
            command,
            cwd=processes.CHECKOUT,
            env=self._environment(link),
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

    def _environment(self, link: RunningLink | None) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        environment.pop("STORAGE_EMULATOR_HOST", None)
        if endpoint := link.endpoint if link else self._store.endpoint:
            environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
            environment |= {"STORAGE_EMULATOR_HOST": endpoint, "NO_GCE_CHECK": "true"}
        return environment | (link.environment if link else {})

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
    def _link(self, row: Row) -> Iterator[RunningLink | None]:
        """A link for one run, so that no client inherits the connections or the uploads of another."""
        emulator = upstream = self._store.endpoint
        if not self._options.link or row.flow is Flow.LOCAL:
            yield None
            return
        with ExitStack() as stack:
            if self._options.rule_keeping_proxy and row.flow in (Flow.WRITE, Flow.UPLOAD):
                upstream = stack.enter_context(processes.rule_keeping_proxy(emulator))
            yield stack.enter_context(
                processes.link(
                    upstream=upstream, emulator=emulator, delay=row.delay, tls=row.tls, directory=self._scratch
                )
            )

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
        if client != "tffs" and done and "failure" not in done[-1]
    }
    return dict(sorted(times.items(), key=lambda item: item[1]))
