"""Times tffs beside other GCS clients. docs/performance.md describes the method."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks import CHECKOUT, console, results, server
from benchmarks.clients import LIBRARIES
from benchmarks.growth import GROWTHS
from benchmarks.rows import ROWS, Row
from benchmarks.runner import Options, Runner
from benchmarks.store import BucketStore, ServerStore, Store

RESULTS = Path(__file__).with_name("results.json")


def _parse() -> argparse.Namespace:
    epilog = f"Rows: {', '.join(ROWS)}. Growth rows: {', '.join(GROWTHS)}. Clients: {', '.join(LIBRARIES)}."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add(
        "command",
        nargs="?",
        default="compare",
        choices=("compare", "growth", "report"),
        help="tffs beside its peers (the default); tffs at two sizes; or rewrite the docs from the results file",
    )
    add("--only", metavar="ROW,ROW", type=_names, help="run only these rows")
    add("--clients", metavar="NAME,NAME", type=_names, help="run these clients to the end, and show their errors")
    add("--runs", metavar="N", type=int, help="runs for each median (default: up to 3, and 1 for growth)")
    add("--baseline", metavar="DIRECTORY", type=Path, help="also run the tffs of this checkout, and compare the two")
    add("--thorough", action="store_true", help="repeat every peer, and give each five times the time limit")
    add("--wrap", metavar="COMMAND", type=shlex.split, default=[], help="run the worker of tffs under this command")
    add("--bucket", metavar="gs://BUCKET[/PREFIX]", help="use this bucket instead of the simulated one")
    add("--save", action="store_true", help="store the rows of a partial run; a full run is always stored")
    add("--results", metavar="FILE", type=Path, default=RESULTS, help="default: benchmarks/results.json")
    arguments = parser.parse_args()

    def refuse_unknown(what: str, names: list[str] | None, known: Iterable[str]) -> None:
        if unknown := [name for name in names or () if name not in known]:
            parser.error(f"no {what} is called {unknown[0]!r}: choose from {', '.join(known)}")

    refuse_unknown("row", arguments.only, GROWTHS if arguments.command == "growth" else ROWS)
    refuse_unknown("client", arguments.clients, LIBRARIES)
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.baseline:
        arguments.baseline = arguments.baseline.resolve()
        if not (arguments.baseline / "tffs" / "__init__.py").exists():
            parser.error(f"--baseline takes a checkout of tffs, and {arguments.baseline} has no tffs/__init__.py")
    elif "baseline" in (arguments.clients or ()):
        parser.error("the client baseline needs --baseline DIRECTORY")
    if arguments.save and (arguments.clients or arguments.wrap):
        parser.error("--save stores whole rows, measured plainly: leave out --clients and --wrap")
    if arguments.command == "growth" and (arguments.bucket or arguments.clients or arguments.baseline):
        parser.error("growth runs tffs alone against its own store: leave out --bucket, --clients and --baseline")
    if arguments.bucket is not None:
        if not arguments.bucket.startswith("gs://") or not arguments.bucket[5:].partition("/")[0]:
            parser.error("--bucket takes gs://BUCKET or gs://BUCKET/PREFIX")
        if unfit := [name for name in arguments.only or () if not ROWS[name].runs_in_bucket]:
            parser.error(f"the row {unfit[0]} needs the simulated link: leave out --bucket")
        if arguments.save and arguments.results == RESULTS:
            parser.error("the default results file is for the simulated link: name another with --results")
    if arguments.command == "report" and not results.load(arguments.results)["rows"]:
        parser.error(f"{arguments.results} has no rows: run the benchmark first")
    arguments.save |= not (arguments.only or arguments.clients or arguments.wrap or arguments.bucket)
    return arguments


def _names(text: str) -> list[str]:
    return text.split(",")


@contextmanager
def _store(bucket: str | None) -> Iterator[Store]:
    if bucket:
        host = os.environ.get("STORAGE_EMULATOR_HOST")
        store = BucketStore((host if "://" in host else f"http://{host}") if host else None, bucket)
        print(f"Working under gs://{store.root}/")
        yield store
    else:
        with server.running() as running:
            yield ServerStore(running)


def _chosen_rows(arguments: argparse.Namespace) -> list[Row]:
    names = set(arguments.only or ROWS)
    if not arguments.clients:
        names |= {ROWS[name].peers_from for name in names}
    return [row for row in ROWS.values() if row.name in names and (row.runs_in_bucket or not arguments.bucket)]


def _compare(arguments: argparse.Namespace, options: Options) -> dict[str, str]:
    saved = {} if arguments.bucket else results.load(arguments.results)["rows"]
    records, verdicts = {}, {}
    with _store(arguments.bucket) as store, Runner(store, options) as runner:
        console.print_header()
        for row in _chosen_rows(arguments):
            record = records[row.name] = results.record(row, runner.measure(row), simulated=not arguments.bucket)
            if row.peers_from in records:
                record["clients"] = results.peers(records[row.peers_from]["clients"]) | record["clients"]
            console.print_row(row, record)
            clients, remark = record["clients"], ""
            if not results.peers(clients) and row.name in saved:
                clients = results.peers(saved[row.name]["clients"]) | clients
                remark = " (against the peers in the results file)"
            checks = results.checks(row, clients) + results.baseline_checks(clients)
            console.print_verdict(checks, remark + console.best_peer(row, clients))
            verdicts[row.name] = results.verdict(checks)
            if arguments.save:
                results.save(arguments.results, "rows", row.name, record)
    if arguments.baseline:
        console.print_baseline(records)
    return verdicts


def _grow(arguments: argparse.Namespace, options: Options) -> dict[str, str]:
    verdicts = {}
    console.print_header()
    for name in arguments.only or GROWTHS:
        print(f"\n{name}")
        sizes = []
        with _store(None) as store, Runner(store, options) as runner:
            for row in GROWTHS[name].rows():
                sizes.append(results.medians(runner.measure(row)["tffs"]))
                console.print_figures(row.title, sizes[-1])
        checks = results.growth_checks(GROWTHS[name], *sizes)
        console.print_verdict(checks)
        verdicts[name] = results.verdict(checks)
        if arguments.save:
            results.save(arguments.results, "growth", name, {"small": sizes[0], "large": sizes[1]})
    return verdicts


def main() -> None:
    arguments = _parse()
    if arguments.command == "report":
        from benchmarks import report

        report.write(results.load(arguments.results), Path(CHECKOUT))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Either signal unwinds, and so cleans up.
    options = Options(arguments.runs, arguments.clients, arguments.thorough, tuple(arguments.wrap), arguments.baseline)
    if arguments.command == "growth":
        verdicts = _grow(arguments, replace(options, runs=arguments.runs or 1))
    else:
        verdicts = _compare(arguments, options)
    console.print_summary(verdicts)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
